/*
 * What is remembered about destinations that are failing: the breaker, and the budget of retries
 * that their callers share. Only health_find may run without the caller's lock.
 */
#pragma once

#include "policy/retry.h"

#include <stdatomic.h>

enum {
    HEALTH_SETS = 256,
    HEALTH_WAYS = 8
};

struct health {
    int64_t give_ups; /* in a row */
    int64_t failing_since_ns;
    int64_t last_failure_ns;
    int64_t budget_spent_until_ns;
};

/* Starts as all zero. When a set is full, its longest-quiet destination is forgotten. */
struct health_table {
    _Atomic uint64_t keys[HEALTH_SETS][HEALTH_WAYS];
    struct health entries[HEALTH_SETS][HEALTH_WAYS];
};

struct health *health_find(struct health_table *table, uint64_t key);
struct health *health_claim(struct health_table *table, uint64_t key, int64_t now_ns);
void health_forget(struct health_table *table, uint64_t key);

/* Notes a failed attempt, having first forgotten a destination that was idle for `cooldown`. */
void breaker_note_failure(struct health *health, const struct policy *policy, int64_t now_ns);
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

/*
 * Asks for a retry that has come due. Returns `now_ns` if it may go ahead, or else when to ask
 * again. `refusals` counts how often this retry has been put off, and starts at 0.
 */
int64_t rate_admit(struct health *health, const struct retry *retry, int *refusals, int64_t now_ns,
                   struct random *random);
