/* Finds the stand-ins of a call that the program has yet to try. A set lasts until the next. */
#pragma once

#include "shim/core/call_record.h"
#include "shim/core/listeners.h"

struct stand_in {
    enum reason source;
    uint64_t endpoint;
    bool has_address;
    bool may_be_probed;
    uint16_t port;
    struct address address;
};

struct stand_in_set {
    size_t passed; /* declared stand-ins that the program has tried already */
    size_t count;
    struct stand_in each[MAX_PROBES];
};

struct gathering {
    bool is_new_to_pool; /* the program has never had this destination's error for a stand-in */
    bool takes_weak_links;
};

/* From the call's name, its pool, the program's host lists and the program's habits. */
const struct stand_in_set *stand_ins_gather(const struct call *call, const struct program *program,
                                            struct gathering wish, int64_t now_ns);

/* Those that might be: in use while the call waits, and like its own destination. */
const struct stand_in_set *stand_ins_gather_similar(const struct call *call, int64_t now_ns);
