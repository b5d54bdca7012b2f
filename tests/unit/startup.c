/* The values that follow from `startup`, from `resolve`, and from a destination on this host. */
#include "tests/unit/fixture.h"

#include <netdb.h>

static struct policy policy_at(const char *variables, enum call_kind kind, int64_t age_ns,
                               bool has_succeeded)
{
    struct destination destination =
        destination_from(kind, kind == CALL_GETADDRINFO ? "db" : "db@10.0.0.1:80");
    return policy_for(variables, (struct query){&destination, &test_program, .age_ns = age_ns,
                                                .has_succeeded = has_succeeded});
}

TEST(startup_counts_from_the_start_of_the_process)
{
    const char *rule = "RETRY_RULES=to=db:80 startup=2m";
    struct policy connect = policy_at(rule, CALL_CONNECT, 30 * SECOND, false);
    EXPECT_EQ(connect.deadline_ns, 90 * SECOND);
    EXPECT_EQ(connect.resolve_ns, SECOND);
    EXPECT_EQ(connect.attempt_timeout_ns, 2 * SECOND);
    struct policy lookup = policy_at(rule, CALL_GETADDRINFO, 119 * SECOND, false);
    EXPECT_EQ(lookup.deadline_ns, 10 * SECOND);
    EXPECT(error_set_has(&lookup.on.added, EAI_NONAME));
}

TEST(startup_ends_with_its_time_or_the_first_success)
{
    const unsigned derived =
        1U << KEY_DEADLINE | 1U << KEY_ON | 1U << KEY_RESOLVE | 1U << KEY_ATTEMPT_TIMEOUT;
    for (enum call_kind kind = 0; kind < RETRIED_KIND_COUNT; kind++) {
        struct policy plain = policy_at("", kind, 0, false);
        struct policy late = policy_at("RETRY_STARTUP=2m", kind, 2 * MINUTE, false);
        struct policy after = policy_at("RETRY_STARTUP=2m", kind, 0, kind != CALL_SEND);
        EXPECT_TEXT(policy_text(&late, derived), policy_text(&plain, derived));
        EXPECT_TEXT(policy_text(&after, derived), policy_text(&plain, derived));
    }
}

TEST(startup_leaves_given_values_and_a_single_attempt_alone)
{
    struct policy policy = connect_policy("RETRY_STARTUP=2m\nRETRY_RESOLVE=off");
    EXPECT_EQ(policy.resolve_ns, OFF);
    policy = connect_policy("RETRY_STARTUP=2m\nRETRY_RESOLVE=1s\nRETRY_ATTEMPTS=1");
    EXPECT_EQ(policy.attempt_timeout_ns, OFF);
}

TEST(resolve_ends_a_silent_handshake_with_a_name)
{
    EXPECT_EQ(connect_policy("RETRY_RESOLVE=100ms").attempt_timeout_ns, 2 * SECOND);
    EXPECT_EQ(connect_policy("RETRY_RESOLVE=5s").attempt_timeout_ns, 5 * SECOND);
    EXPECT_EQ(retry_for("RETRY_RESOLVE=1s", CALL_CONNECT, "10.0.0.1:80").policy.attempt_timeout_ns,
              OFF);
}

static int64_t max_delay_ms(const char *variables, const char *destination)
{
    return retry_for(variables, CALL_CONNECT, destination).policy.max_delay_ns / MILLISECOND;
}

TEST(this_host_is_tried_more_often_unless_a_schedule_is_given)
{
    EXPECT_EQ(max_delay_ms("", "127.0.0.9:80"), 25);
    EXPECT_EQ(max_delay_ms("RETRY_DEADLINE=1m", "[::1]:80"), 25);
    EXPECT_EQ(max_delay_ms("", "10.0.0.1:80"), 200);
    EXPECT_EQ(max_delay_ms("RETRY_ATTEMPTS=20", "127.0.0.1:80"), 200);
    EXPECT_EQ(max_delay_ms("RETRY_BACKOFF=linear", "127.0.0.1:80"), 200);
    EXPECT_EQ(max_delay_ms("RETRY_MAX_DELAY=1s", "127.0.0.1:80"), 1000);
}

TEST(name_without_an_address_counts_as_missing)
{
    struct retry retry = retry_for("RETRY_ON=+EAI_NONAME", CALL_GETADDRINFO, "db");
    EXPECT(retry_is_listed(&retry, EAI_NODATA));
    retry = retry_for("", CALL_GETADDRINFO, "db");
    EXPECT(!retry_is_listed(&retry, EAI_NODATA));
}

TEST(lookup_that_straddles_the_deadline_gets_one_more_attempt)
{
    struct retry retry = retry_for("", CALL_GETADDRINFO, "db");
    EXPECT_EQ(retry_step(&retry, EAI_AGAIN, START_NS + 9 * SECOND, NULL, NULL), VERDICT_RETRY);
    EXPECT_EQ(retry_step(&retry, EAI_AGAIN, START_NS + 14 * SECOND, NULL, NULL), VERDICT_RETRY);
    EXPECT_EQ(retry_step(&retry, EAI_AGAIN, START_NS + 19 * SECOND, NULL, NULL), VERDICT_GIVE_UP);
    EXPECT_EQ(retry.reason, REASON_DEADLINE);
}
