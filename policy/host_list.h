/*
 * Finds the lists of hosts that a program was given to fail over between, in the forms that can
 * mean nothing else: host=a,b, -h a,b, PGHOST=a,b, scheme://a,b/ and a:1,b:2. The text may hold
 * passwords, so only hashes and addresses are kept of it.
 */
#pragma once

#include "policy/base/address.h"

enum {
    MAX_LISTED_HOSTS = 48,
    MAX_LISTED_PORTS = 16
};

struct listed_host {
    uint64_t hash; /* as host_hash gives it */
    struct address address;
    bool has_address;
    uint8_t list;  /* the same for all the hosts of one list */
    uint16_t port; /* 0 if none was given */
};

/* Starts as all zero. */
struct host_lists {
    size_t count;
    struct listed_host hosts[MAX_LISTED_HOSTS];
    bool mentions_localhost; /* in an argument */

    /* For the words to come. */
    uint8_t lists;
    uint8_t next_word;
    uint8_t port_count;
    uint16_t ports[MAX_LISTED_PORTS];
};

/* Takes each argument in order, and each NAME=VALUE of the environment. */
void host_lists_read(struct host_lists *lists, struct span word, bool is_variable);

/* Pairs hosts with a list of ports, which may have come in another word. */
void host_lists_finish(struct host_lists *lists);
