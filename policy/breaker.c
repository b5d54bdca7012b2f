#include "policy/breaker.h"

/* Retries may run this far ahead of the rate, so that a few callers never notice it. */
#define RATE_BURST_NS (100 * MILLISECOND)

/* A caller that was put off looks again within this time, and so sees another's success. */
#define LONGEST_DEFERRAL_NS (250 * MILLISECOND)

/* The longest ones end on a grid, so that a crowd shares its wake-ups. The burst spans a step. */
#define DEFERRAL_GRID_NS (50 * MILLISECOND)

enum {
    CROWD_BREAKER_FACTOR = 3
};

static int way_of(struct health_table *table, uint64_t key)
{
    for (int way = 0; way < HEALTH_WAYS; way++)
        if (atomic_load_explicit(&table->keys[key % HEALTH_SETS][way], memory_order_relaxed) == key)
            return way;
    return -1;
}

static struct health *set_of(struct health_table *table, uint64_t key)
{
    return &table->entries[key % HEALTH_SETS * HEALTH_WAYS];
}

bool health_is_known_anywhere(struct health_table *table, uint64_t key)
{
    for (int way = 0; way < HEALTH_WAYS; way++) {
        uint64_t held =
            atomic_load_explicit(&table->keys[key % HEALTH_SETS][way], memory_order_relaxed);
        if (held != 0 && (uint32_t)held == (uint32_t)key)
            return true;
    }
    return false;
}

struct health *health_find(struct health_table *table, uint64_t key)
{
    int way = way_of(table, key);
    return way < 0 ? NULL : set_of(table, key) + way;
}

struct health *health_claim(struct health_table *table, uint64_t key, int64_t now_ns)
{
    struct health *health = health_find(table, key);
    if (health)
        return health;
    struct health *set = set_of(table, key);
    int quietest = 0;
    for (int way = 1; way < HEALTH_WAYS; way++)
        if (set[way].last_failure_ns < set[quietest].last_failure_ns)
            quietest = way;
    set[quietest] = (struct health){.failing_since_ns = now_ns, .last_failure_ns = now_ns};
    table->keys[key % HEALTH_SETS][quietest] = key;
    return &set[quietest];
}

void health_forget(struct health_table *table, uint64_t key)
{
    int way = way_of(table, key);
    if (way < 0)
        return;
    table->keys[key % HEALTH_SETS][way] = 0;
    set_of(table, key)[way] = (struct health){0};
}

void health_apply(struct health *health, struct health_change change, int64_t now_ns)
{
    health->give_ups = capped_sum(larger(health->give_ups, 0), change.give_ups);
    health->last_failure_ns = now_ns;
    if (change.ends_wait || health->awaited_since_ns == 0)
        health->awaited_since_ns = change.ends_wait ? 0 : now_ns;
}

void breaker_note_failure(struct health *health, const struct policy *policy, int64_t now_ns)
{
    if (health->last_failure_ns <= now_ns - policy->cooldown_ns)
        *health = (struct health){.failing_since_ns = now_ns};
    health_apply(health, (struct health_change){0}, now_ns);
}

bool breaker_is_open(const struct health *health, const struct policy *policy)
{
    bool is_awaited = health->awaited_since_ns != 0 && policy->deadline_ns > 0;
    int64_t deadlines =
        is_awaited ? (health->last_failure_ns - health->awaited_since_ns) / policy->deadline_ns : 0;
    return health->give_ups >= policy->breaker - larger(deadlines, 0);
}

bool crowd_breaker_is_open(const struct health *crowd, const struct policy *policy, int64_t now_ns)
{
    return crowd->give_ups / CROWD_BREAKER_FACTOR >= policy->breaker &&
           now_ns - crowd->last_failure_ns < policy->cooldown_ns;
}

void crowd_breaker_note_end(struct health *crowd, const struct retry *retry, int64_t now_ns)
{
    if (retry->error == 0 && retry->attempts > 1)
        crowd->give_ups = 0;
    else if (retry_is_used_up(retry)) {
        breaker_note_failure(crowd, &retry->policy, now_ns);
        crowd->give_ups++;
    }
}

bool breaker_counts(const struct health *health, const struct retry *retry, bool abandoned,
                    int64_t now_ns)
{
    if (!abandoned)
        return retry_is_used_up(retry) ||
               (retry->reason == REASON_UNSEEN_WAIT && retry->backoff.waits > 0);
    return retry->error != 0 && now_ns - health->failing_since_ns >= retry->policy.deadline_ns;
}

struct health_change breaker_change_at_end(const struct health *health, const struct retry *retry,
                                           bool abandoned, int64_t now_ns)
{
    int64_t give_ups = breaker_counts(health, retry, abandoned, now_ns);
    if (retry->reason == REASON_PAUSED && breaker_is_open(health, &retry->policy))
        give_ups = larger(retry->policy.breaker - larger(health->give_ups, 0), 0);
    return (struct health_change){give_ups, .ends_wait = true};
}

/* The more often a retry is put off, the bigger the crowd is, and the wider it is spread. */
static int64_t deferral_end_ns(int64_t free_ns, int64_t interval_ns, int refusals, int64_t now_ns,
                               struct random *random)
{
    int64_t spread_ns = interval_ns * ((1 << refusals) - 1);
    int64_t last_ns = now_ns + LONGEST_DEFERRAL_NS;
    if (spread_ns > LONGEST_DEFERRAL_NS)
        return last_ns - last_ns % DEFERRAL_GRID_NS;
    int64_t end_ns = larger(free_ns, now_ns + random_between(random, spread_ns / 2, spread_ns));
    return smaller(end_ns, last_ns);
}

int64_t rate_admit(int64_t *spent_until_ns, const struct retry *retry, int *refusals,
                   int64_t now_ns, struct random *random)
{
    int64_t deadline_ns = retry_deadline_ns(retry);
    if (!spent_until_ns || retry->policy.rate == UNLIMITED || now_ns >= deadline_ns)
        return now_ns;
    int64_t interval_ns = SECOND / retry->policy.rate;
    int64_t free_ns = *spent_until_ns - larger(RATE_BURST_NS - interval_ns, 0);
    if (now_ns >= free_ns) {
        *spent_until_ns = larger(*spent_until_ns, now_ns) + interval_ns;
        return now_ns;
    }
    int64_t end_ns = deferral_end_ns(free_ns, interval_ns, *refusals, now_ns, random);
    *refusals += *refusals < 20;
    return smaller(larger(end_ns, now_ns + 1), deadline_ns);
}
