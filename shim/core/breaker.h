/* Puts the breaker and the rate to work on this process's calls, in step with the state file. */
#pragma once

#include "policy/breaker.h"
#include "policy/counts.h"

/* What the breaker needs to know of a call. */
struct breaker_call {
    const struct retry *retry;
    struct count_row *row;
    uint64_t key;
};

/* Set once a call of that kind has failed; until then no success has a pause to end. */
extern _Atomic bool breaker_kind_has_failed[CALL_KIND_COUNT];

/* A failure that may be retried. Returns whether the call must go without its retries. */
bool breaker_note_attempt_failed(struct breaker_call call, int64_t now_ns);
/* Whether a failure could find the destination paused. */
bool breaker_may_be_open(uint64_t key);
/* `is_news` has the state file told at once. Returns whether this call has begun a pause. */
bool breaker_note_call_ended(struct breaker_call call, enum count outcome, bool is_news,
                             int64_t now_ns);
/* Ends a pause, if there is one. Takes the lock itself, and only then. */
void breaker_note_success(uint64_t key);
/* rate_admit, for the call's destination. */
int64_t breaker_admit(struct breaker_call call, int *refusals, int64_t now_ns);
