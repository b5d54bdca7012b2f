/* One item of a rule's `to`. */
#pragma once

#include "policy/destination.h"

enum target_type {
    TARGET_ANY_HOST,
    TARGET_NAME,
    TARGET_BLOCK,
    TARGET_UNIX
};

struct target {
    enum target_type type;
    uint16_t port; /* 0 for any */
    uint8_t prefix_bits;
    struct address block;
    const char *glob;
};

/* How closely a rule points at a destination. Later values are closer. */
enum match {
    MATCH_NONE,
    MATCH_BROAD,   /* no `to`, a port alone, or * */
    MATCH_NAMED,   /* a name, a glob, a block or a path */
    MATCH_ADDRESS, /* this very address */
};

/* `text` is rewritten in place and must outlive the target; the byte after it is overwritten. */
bool target_parse(char *text, size_t length, struct target *target);

enum match target_match(const struct target *target, const struct destination *destination);
bool target_can_match_lookup(const struct target *target);

/* Splits HOST:PORT, [V6]:PORT or :PORT. A bare IPv6 address has no port. 0 means none. */
bool split_host_port(struct span text, struct span *host, uint16_t *port);

bool glob_matches(const char *glob, const char *string);
