/*
 * Memory that a process shares with its forked relatives, so that what one worker learns outlives
 * it. Any of them can be killed at any instruction, or be less trusted than the others. So no lock
 * spans them: an area holds atomic numbers, each of which is harmless whatever the others are.
 */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

enum fork_area {
    FORK_AREA_BREAKER,
    FORK_AREA_STAND_INS,
    FORK_AREA_COUNT
};

enum {
    FORK_AREA_SIZE = 128 * 1024
};

extern char *_Atomic fork_memory;

/* NULL until the first claim or fork. Makes no system call. */
static inline void *fork_memory_find(enum fork_area area)
{
    char *memory = atomic_load_explicit(&fork_memory, memory_order_acquire);
    return memory ? memory + (size_t)area * FORK_AREA_SIZE : NULL;
}

/* The area, which starts as all zero. NULL if there is no memory. */
void *fork_memory_claim(enum fork_area area);

/* Before a fork. Keeps errno. */
void fork_memory_prepare(void);

/* Differs between threads that may see different networks: other namespaces, or other users. */
uint64_t fork_memory_scope(void);
