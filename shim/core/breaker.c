#include "shim/core/breaker.h"

#include "shim/core/process.h"
#include "shim/core/shared_state.h"

#define BURST_NS (10 * MILLISECOND)

_Static_assert(sizeof(struct breaker_area) <= FORK_AREA_SIZE, "the table fits its area");

/* The rate is each process's own. A budget has the position of its destination's health. */
static int64_t budgets_spent_until_ns[HEALTH_SETS * HEALTH_WAYS];
static struct health all_peers;
static uint64_t scope; /* as of the latest call to fail for the first time */

static struct health *find(uint64_t key)
{
    struct breaker_area *area = fork_memory_find(FORK_AREA_BREAKER);
    return area ? health_find(&area->destinations, health_key_within(key, scope)) : NULL;
}

/* Asks the kernel for our scope only if some relative has seen the destination fail. */
static struct health *find_afresh(uint64_t key)
{
    struct breaker_area *area = fork_memory_find(FORK_AREA_BREAKER);
    if (!area || !health_is_known_anywhere(&area->destinations, key))
        return NULL;
    scope = fork_memory_scope();
    return find(key);
}

static void forget(uint64_t key)
{
    struct breaker_area *area = fork_memory_find(FORK_AREA_BREAKER);
    if (find_afresh(key))
        health_forget(&area->destinations, health_key_within(key, scope));
}

/* A state file has one row for all sends, and no note for each of their peers. */
static bool is_kept_in_file(struct breaker_call call)
{
    return call.retry->destination.kind != CALL_SEND;
}

/* Of a burst of calls to a destination that is known to fail, one tells the file for all. */
static bool is_in_burst(uint64_t key, bool is_known, int64_t now_ns)
{
    static uint64_t told_key;
    static int64_t told_ns;
    if (is_known && key == told_key && now_ns - told_ns < BURST_NS)
        return true;
    told_key = key;
    told_ns = now_ns;
    return false;
}

/* Only a call's first failure asks the breaker: one that is under way keeps its retries. */
bool breaker_note_attempt_failed(struct breaker_call call, int64_t now_ns)
{
    const struct retry *retry = call.retry;
    struct breaker_area *area = fork_memory_claim(FORK_AREA_BREAKER);
    if (!area)
        return false;
    bool is_first = retry->attempts == 0;
    scope = is_first || scope == 0 ? fork_memory_scope() : scope;
    area->kind_has_failed[retry->destination.kind] = true;
    bool is_known = find(call.key) != NULL;
    struct health *health =
        health_claim(&area->destinations, health_key_within(call.key, scope), now_ns);
    if (is_first && is_kept_in_file(call) && !is_in_burst(call.key, is_known, now_ns)) {
        shared_state_load_health(call.row, call.key, health);
        shared_state_change_health(call.row, call.key, (struct health_change){0}, &retry->policy);
    }
    breaker_note_failure(health, &retry->policy, now_ns);
    bool is_send = retry->destination.kind == CALL_SEND;
    return is_first && (breaker_is_open(health, &retry->policy) ||
                        (is_send && crowd_breaker_is_open(&all_peers, &retry->policy, now_ns)));
}

bool breaker_may_be_open(uint64_t key)
{
    const struct health *health = find(key);
    return health && health->give_ups > 0;
}

bool breaker_note_call_ended(struct breaker_call call, enum count outcome, bool is_news,
                             int64_t now_ns)
{
    const struct retry *retry = call.retry;
    if (retry->destination.kind == CALL_SEND)
        crowd_breaker_note_end(&all_peers, retry, now_ns);
    bool has_succeeded = outcome == COUNT_SUCCEEDED || outcome == COUNT_RECOVERED;
    if (has_succeeded) {
        call.row->healthy_key = call.key;
        forget(call.key);
    }
    struct health *health = has_succeeded ? NULL : find(call.key);
    bool has_met_breaker =
        retry->backoff.waits > 0 || retry->reason == REASON_PAUSED || retry_is_used_up(retry);
    if (!health || !has_met_breaker) {
        /* Should the process be killed, `run --expect` must still hear of every failure. */
        if (is_news || outcome == COUNT_FAILED)
            shared_state_flush_row(call.row);
        return false;
    }
    if (is_kept_in_file(call))
        shared_state_load_health(call.row, call.key, health);
    health->last_failure_ns = now_ns;
    struct health_change change =
        breaker_change_at_end(health, retry, outcome == COUNT_ABANDONED, now_ns);
    health_apply(health, change, now_ns);
    if (is_kept_in_file(call))
        shared_state_change_health(call.row, call.key, change, &retry->policy);
    else
        shared_state_flush_row(call.row);
    return change.give_ups > 0 && health->give_ups == retry->policy.breaker;
}

void breaker_note_success(uint64_t key)
{
    struct breaker_area *area = fork_memory_find(FORK_AREA_BREAKER);
    if (area && health_is_known_anywhere(&area->destinations, key) && lock_enter()) {
        forget(key);
        lock_leave();
    }
}

int64_t breaker_admit(struct breaker_call call, int *refusals, int64_t now_ns)
{
    struct breaker_area *area = fork_memory_find(FORK_AREA_BREAKER);
    const struct health *health = find(call.key);
    int64_t *budget = health ? &budgets_spent_until_ns[health - area->destinations.entries] : NULL;
    return rate_admit(budget, call.retry, refusals, now_ns, process_random());
}
