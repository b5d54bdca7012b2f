#include "tests/unit/fixture.h"

#include <netdb.h>

enum {
    DRAWS = 10000
};

static const struct rule *chaos(const char *rule)
{
    in_case(rule);
    return sound_rules(SYNTAX_CHAOS, rule).each;
}

static struct fault drawn(const struct rule *rule, enum call_kind kind, int64_t ordinal)
{
    struct fault fault = {0};
    fault_draw(&rule->fault, kind, PROPERTY_SEED, ordinal, &fault);
    return fault;
}

static int times_drawn(const char *rule_text, enum call_kind kind, int failure)
{
    const struct rule *rule = chaos(rule_text);
    int count = 0;
    for (int ordinal = 1; ordinal <= DRAWS; ordinal++)
        count += drawn(rule, kind, ordinal).failure == failure;
    return count;
}

static const char *pattern(const char *rule_text, uint64_t seed, int length)
{
    const struct rule *rule = chaos(rule_text);
    struct text *marks = SCRATCH;
    for (int ordinal = 1; ordinal <= length; ordinal++) {
        struct fault fault = {0};
        fault_draw(&rule->fault, CALL_CONNECT, seed, ordinal, &fault);
        text_add_char(marks, fault.failure ? 'x' : '.');
    }
    return text("%s", marks->string);
}

TEST(kind_of_fault_picks_the_call)
{
    EXPECT_EQ(chaos("fail=EAI_AGAIN,EAI_NONAME")->calls, call_kind_bit(CALL_GETADDRINFO));
    EXPECT_EQ(chaos("fail=short,reset,ENOBUFS,ENOMEM")->calls, call_kind_bit(CALL_SEND));
    EXPECT_EQ(chaos("fail=hang,ECONNREFUSED,EPIPE")->calls, call_kind_bit(CALL_CONNECT));
    EXPECT_EQ(chaos("latency=1ms")->calls, call_kind_bit(CALL_CONNECT));
    EXPECT_EQ(chaos("call=send fail=EPIPE")->calls, call_kind_bit(CALL_SEND));
}

TEST(faults_of_a_connection_pick_their_directions)
{
    const unsigned both = call_kind_bit(CALL_SEND) | call_kind_bit(CALL_RECV);
    EXPECT_EQ(chaos("fail=eof")->calls, call_kind_bit(CALL_RECV));
    EXPECT_EQ(chaos("fail=stall")->calls, both);
    EXPECT_EQ(chaos("bandwidth=1MB")->calls, both);
    EXPECT_EQ(chaos("fail=reset bytes=10")->calls, both);
    EXPECT_EQ(chaos("fail=down")->calls, both | call_kind_bit(CALL_CONNECT));
    EXPECT_EQ(drawn(chaos("fail=down"), CALL_CONNECT, 1).failure, ECONNREFUSED);
}

TEST(slow_link_has_its_latency_once_in_a_round_trip)
{
    EXPECT_EQ(drawn(chaos("bandwidth=1MB latency=1s"), CALL_SEND, 1).latency_ns, 0);
    EXPECT_EQ(drawn(chaos("bandwidth=1MB latency=1s"), CALL_RECV, 1).latency_ns, SECOND);
    EXPECT_EQ(drawn(chaos("call=send bandwidth=1MB latency=1s"), CALL_SEND, 1).latency_ns, SECOND);
}

TEST(mixed_list_gives_each_call_what_suits_it)
{
    EXPECT_EQ(times_drawn("fail=ECONNREFUSED,EAI_AGAIN", CALL_CONNECT, ECONNREFUSED), DRAWS);
    EXPECT_EQ(times_drawn("fail=ECONNREFUSED,EAI_AGAIN", CALL_GETADDRINFO, EAI_AGAIN), DRAWS);
    EXPECT_EQ(times_drawn("call=connect,send fail=hang", CALL_SEND, 0), DRAWS);
    EXPECT_EQ(times_drawn("call=getaddrinfo fail=EMFILE", CALL_GETADDRINFO, EMFILE), DRAWS);
}

TEST(chance_gives_its_share)
{
    EXPECT_BETWEEN(times_drawn("fail=EIO chance=30%", CALL_CONNECT, EIO), 2850, 3150);
    EXPECT_BETWEEN(times_drawn("fail=EIO,EPERM chance=0.5", CALL_CONNECT, EIO), 2350, 2650);
    EXPECT_EQ(times_drawn("fail=EIO chance=0", CALL_CONNECT, EIO), 0);
}

TEST(first_and_every_pick_attempts_by_number)
{
    EXPECT_TEXT(pattern("fail=EIO first=3", 0, 9), "xxx......");
    EXPECT_TEXT(pattern("fail=EIO every=3", 0, 9), "..x..x..x");
    EXPECT_TEXT(pattern("fail=EIO every=2 first=5", 0, 9), ".x.x.....");
}

TEST(seed_decides_the_draws)
{
    EXPECT_TEXT(pattern("fail=EIO chance=50%", 1, 64), pattern("fail=EIO chance=50%", 1, 64));
    EXPECT_LACKS(pattern("fail=EIO chance=50%", 1, 999), pattern("fail=EIO chance=50%", 2, 64));
}

static const char *open_seconds(const char *rule_text)
{
    const struct rule *rule = chaos(rule_text);
    struct text *marks = SCRATCH;
    for (int second = 0; second < 12; second++)
        text_add_char(marks, fault_window_is_open(&rule->fault, second * SECOND) ? 'x' : '.');
    return text("%s", marks->string);
}

TEST(window_opens_closes_and_repeats)
{
    EXPECT_TEXT(open_seconds("fail=EIO"), "xxxxxxxxxxxx");
    EXPECT_TEXT(open_seconds("fail=EIO after=3s"), "...xxxxxxxxx");
    EXPECT_TEXT(open_seconds("fail=EIO for=2s"), "xx..........");
    EXPECT_TEXT(open_seconds("fail=EIO after=1s for=2s period=5s"), ".xx...xx...x");
}

TEST(window_knows_its_next_change)
{
    static const char *const rules[] = {"fail=EIO", "fail=EIO after=3s", "fail=EIO for=2s",
                                        "fail=EIO after=1s for=2s period=5s"};
    for (int i = 0; i < COUNT_OF(rules); i++) {
        const struct fault_spec *spec = &chaos(rules[i])->fault;
        for (int64_t age_ns = 0; age_ns < 12 * SECOND; age_ns += SECOND / 2) {
            int64_t change_ns = age_ns;
            while (change_ns < MINUTE &&
                   fault_window_is_open(spec, change_ns) == fault_window_is_open(spec, age_ns))
                change_ns += SECOND / 2;
            EXPECT_EQ(fault_window_next_change_ns(spec, age_ns),
                      change_ns < MINUTE ? change_ns : UNLIMITED);
        }
    }
}

TEST(latencies_add_and_the_first_failure_wins)
{
    const struct rule *rules = chaos("latency=1ms; fail=EIO latency=2ms; fail=EPERM latency=4ms");
    struct fault fault = {0};
    for (int i = 0; i < 3; i++)
        fault_draw(&rules[i].fault, CALL_CONNECT, PROPERTY_SEED, 1, &fault);
    EXPECT_EQ(fault.latency_ns, 7 * MILLISECOND);
    EXPECT_EQ(fault.failure, EIO);
}

TEST(draws_stay_in_their_ranges)
{
    const struct rule *rule = chaos("fail=short latency=10ms..50ms");
    int64_t total_ns = 0;
    for (int ordinal = 1; ordinal <= DRAWS; ordinal++) {
        struct fault fault = drawn(rule, CALL_SEND, ordinal);
        EXPECT_BETWEEN(fault.latency_ns, 10 * MILLISECOND, 50 * MILLISECOND);
        EXPECT_BETWEEN(fault.fraction, 0, MILLIONTHS - 1);
        total_ns += fault.latency_ns;
    }
    EXPECT_BETWEEN(total_ns / DRAWS, 29 * MILLISECOND, 31 * MILLISECOND);
}
