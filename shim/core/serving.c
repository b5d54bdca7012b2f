#include "shim/core/serving.h"

_Atomic unsigned serving_generation;
_Thread_local struct serving_progress serving_progress;

/* The turn runs out by itself, because its holder may be cancelled, or left behind by a fork. */
static const void *_Atomic waiting_thread;
static int64_t waits_until_ns;
static unsigned waiting_generation;

enum reason serving_let_lookup_wait(int64_t until_ns, int64_t now_ns)
{
    if (!serving_has_begun())
        return REASON_NONE;
    if (serving_in_event_loop())
        return REASON_EVENT_LOOP;
    const void *holder = waiting_thread;
    if (holder && holder != &serving_progress && now_ns < waits_until_ns &&
        waiting_generation == process.generation)
        return REASON_ANOTHER_LOOKUP;
    waiting_thread = &serving_progress;
    waits_until_ns = until_ns;
    waiting_generation = process.generation;
    return REASON_NONE;
}

void serving_end_lookup(void)
{
    const void *self = &serving_progress;
    if (atomic_load_explicit(&waiting_thread, memory_order_relaxed) == self)
        atomic_compare_exchange_strong(&waiting_thread, &self, NULL);
}
