/* A small seeded generator, so that jitter and faults can repeat and leave rand() alone. */
#pragma once

#include "policy/hash.h"

struct random {
    uint64_t seed;
    uint64_t drawn;
};

/* Both ends are included, and 0 <= low <= high. */
static inline int64_t random_between(struct random *random, int64_t low, int64_t high)
{
    uint64_t bits = hash_mix(hash_mix(random->seed, 0), ++random->drawn);
    return low + (int64_t)(bits % ((uint64_t)(high - low) + 1));
}
