/*
 * What is remembered about destinations that are failing: the breaker, and the budget of retries
 * that their callers share. Only the two that find may run without the caller's lock.
 */
#pragma once

#include "policy/retry.h"

#include <stdatomic.h>

enum {
    HEALTH_SETS = 256,
    HEALTH_WAYS = 8
};

/* State files store this, with wall-clock times. */
struct health {
    int64_t give_ups; /* in a row */
    int64_t failing_since_ns;
    int64_t last_failure_ns;
    int64_t awaited_since_ns; /* the first failure since a call last stopped waiting, or 0 */
};

/*
 * Starts as all zero. When a set is full, its longest-quiet destination is forgotten. Processes may
 * share it with no lock: at worst two that race lose a give-up, or a destination starts afresh.
 */
struct health_table {
    _Atomic uint64_t keys[HEALTH_SETS][HEALTH_WAYS];
    struct health entries[HEALTH_SETS * HEALTH_WAYS];
};

/* Callers in different scopes keep their own health for one destination. Never 0. */
static inline uint64_t health_key_within(uint64_t key, uint64_t scope)
{
    return (key ^ scope << 32) | UINT64_C(1) << 63;
}

/* Whether the table may hold the destination, in any scope. */
bool health_is_known_anywhere(struct health_table *table, uint64_t key);

struct health *health_find(struct health_table *table, uint64_t key);
struct health *health_claim(struct health_table *table, uint64_t key, int64_t now_ns);
void health_forget(struct health_table *table, uint64_t key);

/* All zero for a failed attempt. */
struct health_change {
    int64_t give_ups;
    bool ends_wait;
};

void health_apply(struct health *health, struct health_change change, int64_t now_ns);

/* Notes a failed attempt, having first forgotten a destination that was idle for `cooldown`. */
void breaker_note_failure(struct health *health, const struct policy *policy, int64_t now_ns);

/* Callers that are killed never give up, so each deadline in which no wait ends counts as one. */
bool breaker_is_open(const struct health *health, const struct policy *policy);

/*
 * A server that answers a crowd of unreachable peers would wait for each in turn, so sends also
 * share one breaker. It takes three times the give-ups, and closes `cooldown` after the last.
 */
bool crowd_breaker_is_open(const struct health *crowd, const struct policy *policy, int64_t now_ns);
void crowd_breaker_note_end(struct health *crowd, const struct retry *retry, int64_t now_ns);

/* Whether a call that ends without success brings the pause closer. */
bool breaker_counts(const struct health *health, const struct retry *retry, bool abandoned,
                    int64_t now_ns);

/* What such a call changes. One that time alone has paused makes up the missing give-ups. */
struct health_change breaker_change_at_end(const struct health *health, const struct retry *retry,
                                           bool abandoned, int64_t now_ns);

/*
 * Asks for a retry that has come due. Returns `now_ns` if it may go ahead, or else when to ask
 * again. `refusals` counts how often this retry has been put off, and starts at 0.
 * `spent_until_ns` is the destination's budget, or NULL if it is not failing.
 */
int64_t rate_admit(int64_t *spent_until_ns, const struct retry *retry, int *refusals,
                   int64_t now_ns, struct random *random);
