/*
 * Remembers which name each address was looked up under, and what else was in the answer.
 * Lookups and connects of any thread use it without a lock; a clash only costs a memory.
 */
#pragma once

#include "policy/base/destination.h"

#include <stdatomic.h>

enum {
    NAME_SETS = 512,
    NAME_WAYS = 8,
    MAX_OTHER_ADDRESSES = 7,
    MAX_ANSWER_ADDRESSES = 64
};

struct answer {
    uint16_t port; /* 0 if the lookup named no service */
    size_t count;
    struct address addresses[MAX_ANSWER_ADDRESSES];
};

/* Those that follow one address in an answer, and then those before it, as far as there is room. */
struct other_addresses {
    uint16_t count;
    bool has_more; /* that follow it */
    struct address each[MAX_OTHER_ADDRESSES];
};

struct name_record {
    struct other_addresses others;
    char name[NAME_SIZE];
};

struct name_tag {
    _Atomic uint32_t version; /* odd while the entry is being written, 0 if it never was */
    _Atomic uint32_t stamp;   /* of the last lookup that gave this entry */
    _Atomic uint32_t port;
    _Atomic uint64_t address_hash;
    _Atomic uint64_t name_hash;
    _Atomic uint64_t answer_hash;
};

/* Starts as all zero. */
struct names {
    _Atomic uint32_t lookups;
    struct name_tag tags[NAME_SETS][NAME_WAYS];
    _Atomic uint32_t records[NAME_SETS][NAME_WAYS][sizeof(struct name_record) / sizeof(uint32_t)];
};

/* Adds an address unless the answer has it or is full. */
void answer_add(struct answer *answer, const struct address *address);
bool answer_has(const struct answer *answer, const struct address *address);

/* Returns the name's hash, for names_recall. */
uint64_t names_remember(struct names *names, const char *name, const struct answer *answer);

/*
 * Gives `destination` the name of its address, if one is known. Of several it prefers one looked
 * up for this port or for none, then `preferred_name_hash`, then the latest.
 */
bool names_recall(struct names *names, uint64_t preferred_name_hash,
                  struct destination *destination);

/* The other addresses of the destination's name. There are none if that has been forgotten. */
void names_recall_others(struct names *names, const struct destination *destination,
                         struct other_addresses *others);
