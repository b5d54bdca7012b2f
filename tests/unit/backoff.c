#include "tests/unit/fixture.h"

/* With no generator, each is the longest wait that chance allows. */
static const char *first_waits(const char *rule)
{
    struct policy policy = connect_policy(text("RETRY_RULES=%s", rule));
    struct backoff backoff = {0};
    struct text *waits = SCRATCH;
    for (int i = 0; i < 6; i++) {
        text_add(waits, i > 0 ? " " : "");
        duration_format(waits, backoff_next_ns(&backoff, &policy, NULL));
    }
    return text("%s", waits->string);
}

TEST(each_shape_gives_its_schedule)
{
    EXPECT_TEXT(first_waits(""), "10ms 20ms 40ms 80ms 160ms 200ms");
    EXPECT_TEXT(first_waits("delay=16ms multiplier=1.5"), "16ms 24ms 36ms 54ms 81ms 121.5ms");
    EXPECT_TEXT(first_waits("backoff=linear max_delay=45ms"), "10ms 20ms 30ms 40ms 45ms 45ms");
    EXPECT_TEXT(first_waits("backoff=random max_delay=1s"), "1s 1s 1s 1s 1s 1s");
    EXPECT_TEXT(first_waits("jitter=decorrelated max_delay=1s"), "30ms 90ms 270ms 810ms 1s 1s");
    EXPECT_TEXT(first_waits("delay=0"), "0 0 0 0 0 0");
}

TEST(max_delay_never_shortens_a_fixed_delay_or_a_list)
{
    EXPECT_TEXT(first_waits("max_delay=1ms backoff=fixed delay=1s"), "1s 1s 1s 1s 1s 1s");
    EXPECT_TEXT(first_waits("max_delay=1ms delay=100ms,1s,5s"), "100ms 1s 5s 5s 5s 5s");
    EXPECT_TEXT(first_waits("max_delay=1ms delay=1s"), "1ms 1ms 1ms 1ms 1ms 1ms");
}

/* The draws must reach into both outer twentieths of the range, and never leave it. */
static void expect_first_wait_spans(const char *rule, int64_t low_ms, int64_t high_ms)
{
    struct policy policy = connect_policy(text("RETRY_RULES=delay=1s %s", rule));
    struct random random = {.seed = PROPERTY_SEED};
    int64_t least_ms = UNLIMITED;
    int64_t most_ms = 0;
    for (int i = 0; i < PROPERTY_CASES; i++) {
        int64_t wait_ms = backoff_next_ns(&(struct backoff){0}, &policy, &random) / MILLISECOND;
        least_ms = smaller(least_ms, wait_ms);
        most_ms = larger(most_ms, wait_ms);
    }
    in_case(rule);
    EXPECT_BETWEEN(least_ms, low_ms, low_ms + (high_ms - low_ms) / 20);
    EXPECT_BETWEEN(most_ms, high_ms - (high_ms - low_ms) / 20, high_ms);
}

TEST(each_jitter_fills_its_range)
{
    expect_first_wait_spans("jitter=none", 1000, 1000);
    expect_first_wait_spans("jitter=equal", 500, 1000);
    expect_first_wait_spans("jitter=full", 0, 1000);
    expect_first_wait_spans("jitter=decorrelated", 1000, 3000);
    expect_first_wait_spans("backoff=random max_delay=5s", 1000, 5000);
}

static void expect_within_bounds(const struct policy *policy, int index, int64_t wait_ns)
{
    int64_t given_ns = policy->delay.each_ns[smaller(index, policy->delay.count - 1)];
    bool is_given = policy->delay.count > 1 || policy->backoff == BACKOFF_FIXED;
    int64_t low_ns = is_given ? given_ns : smaller(given_ns, policy->max_delay_ns);
    int64_t high_ns = is_given ? given_ns : policy->max_delay_ns;
    if (policy->jitter == JITTER_DECORRELATED)
        high_ns = larger(high_ns, policy->max_delay_ns);
    if (policy->jitter == JITTER_EQUAL)
        low_ns /= 2;
    EXPECT_BETWEEN(wait_ns, policy->jitter == JITTER_FULL ? 0 : low_ns, high_ns);
}

TEST(waits_of_any_policy_stay_within_its_bounds)
{
    struct random random = {.seed = PROPERTY_SEED};
    for (int i = 0; i < PROPERTY_CASES; i++) {
        struct policy policy = random_policy(&random);
        struct backoff backoff = {0};
        in_case(policy_text(&policy, ~(1U << KEY_ON)));
        for (int wait = 0; wait < 80; wait++)
            expect_within_bounds(&policy, wait, backoff_next_ns(&backoff, &policy, &random));
    }
}

static int64_t total_wait_ns(uint64_t seed)
{
    struct policy policy = connect_policy("");
    struct random random = {.seed = seed};
    struct backoff backoff = {0};
    int64_t total_ns = 0;
    for (int i = 0; i < 10; i++)
        total_ns += backoff_next_ns(&backoff, &policy, &random);
    return total_ns;
}

TEST(seed_decides_the_jitter)
{
    EXPECT_EQ(total_wait_ns(1), total_wait_ns(1));
    EXPECT(total_wait_ns(1) != total_wait_ns(2));
}
