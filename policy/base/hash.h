/* 64-bit hashes for table keys. State files store them, so they must never change. */
#pragma once

#include "policy/base/text.h"

#include <stdint.h>

/* The SplitMix64 finaliser: every input bit reaches every output bit. */
static inline uint64_t hash_mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) + UINT64_C(0x9e3779b97f4a7c15);
    hash = (hash ^ hash >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    hash = (hash ^ hash >> 27) * UINT64_C(0x94d049bb133111eb);
    return hash ^ hash >> 31;
}

/* FNV-1a. */
static inline uint64_t hash_span(struct span span)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < span.length; i++)
        hash = (hash ^ (unsigned char)span.start[i]) * UINT64_C(0x100000001b3);
    return hash;
}

/* A small seeded generator, so that jitter and faults can repeat and leave rand() alone. */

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
