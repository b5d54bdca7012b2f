/* Where the program has lately connected to. No lock is needed; a clash only costs a memory. */
#pragma once

#include "policy/stand_ins.h"

enum {
    RECENT_DIALS = 256
};

struct recent_dial {
    uint64_t endpoint; /* by name, or by address */
    struct address address;
    uint16_t port;
    int64_t stopwatch;
};

/* Under its address, and under its name if it has one. */
void recent_dials_note(const struct destination *destination, int64_t stopwatch);

bool recent_dials_find(uint64_t endpoint, struct recent_dial *dial);

/* For each index below RECENT_DIALS. */
bool recent_dials_read(size_t index, struct recent_dial *dial);
