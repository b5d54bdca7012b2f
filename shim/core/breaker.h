/* Puts the breaker and the rate to work, in step with forked relatives and the state file. */
#pragma once

#include "policy/breaker.h"
#include "policy/counts.h"
#include "shim/core/fork_memory.h"
#include "shim/os/fast_path.h"

/* What the breaker needs to know of a call. */
struct breaker_call {
    const struct retry *retry;
    struct count_row *row;
    uint64_t key;
};

struct breaker_area {
    _Atomic bool kind_has_failed[CALL_KIND_COUNT];
    struct health_table destinations;
};

/* Until a call of that kind has failed, here or in a relative, no success has a pause to end. */
ALWAYS_INLINE bool breaker_has_seen_failure(enum call_kind kind)
{
    struct breaker_area *area = fork_memory_find(FORK_AREA_BREAKER);
    static _Atomic bool never_failed;
    return atomic_load_explicit(area ? &area->kind_has_failed[kind] : &never_failed,
                                memory_order_relaxed);
}

/* A failure that may be retried. Returns whether the call must go without its retries. */
bool breaker_note_attempt_failed(struct breaker_call call, int64_t now_ns);
/* Whether a failure could find the destination paused. */
bool breaker_may_be_open(uint64_t key);
/* `is_news` has the state file told at once. Returns whether this call has begun a pause. */
bool breaker_note_call_ended(struct breaker_call call, enum count outcome, bool is_news,
                             int64_t now_ns);
/* Ends a pause, if there is one. Takes the lock itself, and only then. */
void breaker_note_success(uint64_t key);

/* The same for a first attempt that succeeded; the state file hears of it with the row's counts. */
static inline void breaker_note_plain_success(struct count_row *row, uint64_t key)
{
    POKE(row->healthy_key, key);
    if (unlikely(breaker_has_seen_failure(row->kind)))
        breaker_note_success(key);
}

/* rate_admit, for the call's destination. */
int64_t breaker_admit(struct breaker_call call, int *refusals, int64_t now_ns);
