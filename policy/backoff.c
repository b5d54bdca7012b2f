#include "policy/backoff.h"

static int64_t draw(struct random *random, int64_t low, int64_t high)
{
    return random ? random_between(random, low, high) : high;
}

/* Only the growth is rounded, so that a wait never shrinks. */
static int64_t grown_ns(int64_t wait_ns, const struct policy *policy)
{
    double growth = (double)wait_ns * (double)(policy->multiplier - MILLIONTHS) / MILLIONTHS;
    bool has_room = growth < (double)(policy->max_delay_ns - wait_ns);
    return has_room ? wait_ns + (int64_t)growth : policy->max_delay_ns;
}

static int64_t nominal_ns(const struct backoff *backoff, const struct policy *policy,
                          struct random *random)
{
    const struct delays *delay = &policy->delay;
    if (delay->count > 1 || policy->backoff == BACKOFF_FIXED)
        return delay->each_ns[smaller(backoff->waits, delay->count - 1)];
    int64_t first_ns = smaller(delay->each_ns[0], policy->max_delay_ns);
    if (policy->backoff == BACKOFF_RANDOM)
        return draw(random, first_ns, policy->max_delay_ns);
    if (policy->backoff == BACKOFF_LINEAR)
        return smaller(capped_product(first_ns, backoff->waits + 1), policy->max_delay_ns);
    return backoff->waits == 0 ? first_ns : grown_ns(backoff->nominal_ns, policy);
}

/* Between the base delay and three times the last wait. */
static int64_t decorrelated_ns(const struct backoff *backoff, const struct policy *policy,
                               struct random *random)
{
    bool is_given = policy->delay.count > 1 || policy->backoff == BACKOFF_FIXED;
    int64_t low_ns =
        is_given ? backoff->nominal_ns : smaller(policy->delay.each_ns[0], policy->max_delay_ns);
    int64_t high_ns = capped_product(larger(backoff->previous_ns, low_ns), 3);
    return draw(random, low_ns, larger(low_ns, smaller(high_ns, policy->max_delay_ns)));
}

int64_t backoff_next_ns(struct backoff *backoff, const struct policy *policy, struct random *random)
{
    int64_t wait_ns = backoff->nominal_ns = nominal_ns(backoff, policy, random);
    if (policy->jitter == JITTER_EQUAL)
        wait_ns = draw(random, wait_ns / 2, wait_ns);
    else if (policy->jitter == JITTER_FULL)
        wait_ns = draw(random, 0, wait_ns);
    else if (policy->jitter == JITTER_DECORRELATED)
        wait_ns = decorrelated_ns(backoff, policy, random);
    backoff->waits++;
    backoff->previous_ns = wait_ns;
    return wait_ns;
}
