/* A process that serves has others waiting on it, so its lookups may not wait as freely. */
#pragma once

#include "policy/reason.h"
#include "shim/core/process.h"

/* One more than the generation that accepted: a forked child has not served yet. */
extern _Atomic unsigned serving_generation;

/* How often this thread has turned to new work. */
extern _Thread_local struct serving_progress {
    unsigned long turns; /* of an event loop */
    unsigned long accepts;
} serving_progress;

static inline bool serving_has_begun(void)
{
    return atomic_load_explicit(&serving_generation, memory_order_relaxed) ==
           process.generation + 1;
}

static inline bool serving_in_event_loop(void)
{
    return serving_has_begun() && serving_progress.turns > 0;
}

/* These two need no lock. This one follows every accept that gave a connection. */
static inline void serving_note_accept(void)
{
    serving_progress.accepts++;
    if (unlikely(!serving_has_begun()))
        serving_generation = process.generation + 1;
}

/* This thread waits for several descriptors at once. */
static inline void serving_note_event_loop(void)
{
    serving_progress.turns++;
}

/* Why this thread may not wait in a lookup. With REASON_NONE, it alone may until `until_ns`. */
enum reason serving_let_lookup_wait(int64_t until_ns, int64_t now_ns);

/* This thread has left its lookup, in whatever way. Needs no lock. */
void serving_end_lookup(void);
