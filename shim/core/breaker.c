#include "shim/core/breaker.h"

#include "shim/core/process.h"
#include "shim/core/shared_state.h"

_Atomic bool breaker_kind_has_failed[CALL_KIND_COUNT];

static struct health_table destinations;
static struct health all_peers;
/* Static, under the lock, because the host's thread may have a tiny stack. */
static struct shared_row shared;

/* Only a call's first failure asks the breaker: one that is under way keeps its retries. */
bool breaker_note_attempt_failed(struct breaker_call call, int64_t now_ns)
{
    const struct retry *retry = call.retry;
    breaker_kind_has_failed[retry->destination.kind] = true;
    struct health *health = health_claim(&destinations, call.key, now_ns);
    bool is_first = retry->attempts == 0;
    bool is_shared = is_first && shared_state_begin(&shared, call.row, health);
    breaker_note_failure(health, &retry->policy, now_ns);
    bool is_send = retry->destination.kind == CALL_SEND;
    bool is_paused = breaker_is_open(health, &retry->policy) ||
                     (is_send && crowd_breaker_is_open(&all_peers, &retry->policy, now_ns));
    if (is_shared)
        shared_state_end(&shared, &retry->policy);
    return is_first && is_paused;
}

bool breaker_may_be_open(uint64_t key)
{
    const struct health *health = health_find(&destinations, key);
    return health && health->give_ups > 0;
}

bool breaker_note_call_ended(struct breaker_call call, enum count outcome, bool is_news,
                             int64_t now_ns)
{
    const struct retry *retry = call.retry;
    struct health *health = health_find(&destinations, call.key);
    if (retry->destination.kind == CALL_SEND)
        crowd_breaker_note_end(&all_peers, retry, now_ns);
    bool is_shared = is_news && shared_state_begin(&shared, call.row, health);
    bool begins_pause = false;
    if (outcome == COUNT_SUCCEEDED || outcome == COUNT_RECOVERED)
        health_forget(&destinations, call.key);
    else if (health && breaker_counts(health, retry, outcome == COUNT_ABANDONED, now_ns))
        begins_pause = ++health->give_ups == retry->policy.breaker;
    if (is_shared)
        shared_state_end(&shared, &retry->policy);
    return begins_pause;
}

void breaker_note_success(uint64_t key)
{
    if (health_find(&destinations, key) && lock_enter()) {
        health_forget(&destinations, key);
        lock_leave();
    }
}

int64_t breaker_admit(struct breaker_call call, int *refusals, int64_t now_ns)
{
    return rate_admit(health_find(&destinations, call.key), call.retry, refusals, now_ns,
                      process_random());
}
