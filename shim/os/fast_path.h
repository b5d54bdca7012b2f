/*
 * A system call leaves the processor no memory of our branches, so each one that is taken costs
 * more than a dozen instructions. These keep the healthy path in a straight line.
 */
#pragma once

#include <stdatomic.h>

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

/* For what that path is made of. The compiler would lose the hints in a function that it kept. */
#define ALWAYS_INLINE __attribute__((always_inline)) static inline

/* For an atomic that orders nothing else. A plain store to one would wait for all before it. */
#define PEEK(field) atomic_load_explicit(&(field), memory_order_relaxed)
#define POKE(field, value) atomic_store_explicit(&(field), value, memory_order_relaxed)
