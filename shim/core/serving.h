/* A process that serves has others waiting on it, so its lookups may not wait as freely. */
#pragma once

#include "shim/core/process.h"

/* One more than the generation that accepted: a forked child has not served yet. */
extern _Atomic unsigned serving_generation;
extern _Thread_local bool serving_thread_runs_event_loop;

static inline bool serving_has_begun(void)
{
    return atomic_load_explicit(&serving_generation, memory_order_relaxed) ==
           process.generation + 1;
}

/* These two need no lock. This one follows every accept that gave a connection. */
static inline void serving_note_accept(void)
{
    if (!serving_has_begun())
        serving_generation = process.generation + 1;
}

/* This thread waits for several descriptors at once. */
static inline void serving_note_event_loop(void)
{
    serving_thread_runs_event_loop = true;
}
