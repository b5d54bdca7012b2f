/* The step function, on a clock that the test moves. */
#include "tests/unit/fixture.h"

#include <netdb.h>

static struct retry connect_with(const char *rule)
{
    return retry_for(text("RETRY_RULES=jitter=none %s", rule), CALL_CONNECT, "10.0.0.1:80");
}

static enum verdict step_at(struct retry *retry, int error, int64_t elapsed_ns)
{
    return retry_step(retry, error, START_NS + elapsed_ns, NULL, NULL);
}

/* When each attempt starts, if all of them are refused at once. */
static const char *attempt_times(struct retry *retry)
{
    struct text *times = SCRATCH;
    text_add(times, "0");
    for (int64_t elapsed_ns = 0; step_at(retry, ECONNREFUSED, elapsed_ns) == VERDICT_RETRY;) {
        elapsed_ns = retry->due_ns - START_NS;
        text_add(times, " ");
        duration_format(times, elapsed_ns);
    }
    return text("%s", times->string);
}

static void expect_schedule(const char *rule, const char *times, enum reason reason)
{
    struct retry retry = connect_with(rule);
    EXPECT_TEXT(attempt_times(&retry), times);
    EXPECT_EQ(retry.reason, reason);
    EXPECT_EQ(retry.error, ECONNREFUSED);
    EXPECT_EQ(retry_is_used_up(&retry), reason != REASON_RETRIES_OFF);
}

TEST(whichever_limit_comes_first_ends_the_call)
{
    expect_schedule("attempts=3 deadline=1s", "0 10ms 30ms", REASON_ATTEMPTS);
    expect_schedule("attempts=9 deadline=100ms", "0 10ms 30ms 70ms 100ms", REASON_DEADLINE);
    expect_schedule("delay=1h deadline=1s", "0 1s", REASON_DEADLINE);
    expect_schedule("deadline=0", "0", REASON_DEADLINE);
    expect_schedule("attempts=1", "0", REASON_RETRIES_OFF);
}

TEST(success_is_accepted_even_after_the_deadline)
{
    struct retry retry = connect_with("");
    EXPECT_EQ(step_at(&retry, ECONNREFUSED, 0), VERDICT_RETRY);
    EXPECT_EQ(step_at(&retry, 0, HOUR), VERDICT_ACCEPT);
    EXPECT_EQ(retry.attempts, 2);
}

TEST(error_that_is_not_listed_ends_the_call)
{
    struct retry retry = connect_with("");
    EXPECT_EQ(step_at(&retry, ECONNREFUSED, 0), VERDICT_RETRY);
    EXPECT_EQ(step_at(&retry, EACCES, SECOND), VERDICT_GIVE_UP);
    EXPECT_EQ(retry.reason, REASON_NOT_LISTED);
    EXPECT(!retry_is_used_up(&retry));
}

TEST(only_a_lookup_gets_a_retry_after_the_deadline)
{
    struct retry lookup = retry_for("", CALL_GETADDRINFO, "db");
    EXPECT_EQ(step_at(&lookup, EAI_AGAIN, MINUTE), VERDICT_RETRY);
    EXPECT_EQ(lookup.due_ns, START_NS + MINUTE);
    EXPECT_EQ(step_at(&lookup, EAI_AGAIN, 2 * MINUTE), VERDICT_GIVE_UP);

    struct retry connect = connect_with("");
    EXPECT_EQ(step_at(&connect, ETIMEDOUT, MINUTE), VERDICT_GIVE_UP);
    lookup = retry_for("RETRY_DEADLINE=0", CALL_GETADDRINFO, "db");
    EXPECT_EQ(step_at(&lookup, EAI_AGAIN, 0), VERDICT_GIVE_UP);
}

TEST(eai_system_stands_for_any_errno_of_a_lookup)
{
    struct retry plain = retry_for("", CALL_GETADDRINFO, "db");
    struct retry wider = retry_for("RETRY_ON=+EAI_SYSTEM", CALL_GETADDRINFO, "db");
    struct retry connect = connect_with("on=+EAI_SYSTEM");
    EXPECT(retry_is_listed(&plain, EMFILE) && !retry_is_listed(&plain, EACCES));
    EXPECT(retry_is_listed(&wider, EACCES) && !retry_is_listed(&wider, EAI_NONAME));
    EXPECT(!retry_is_listed(&connect, EACCES));
}

TEST(last_attempt_is_known_before_it_ends)
{
    struct retry retry = connect_with("attempts=2 deadline=1s");
    EXPECT(!retry_is_on_last_attempt(&retry, START_NS));
    EXPECT(retry_is_on_last_attempt(&retry, START_NS + SECOND));
    step_at(&retry, ECONNREFUSED, 0);
    EXPECT(retry_is_on_last_attempt(&retry, START_NS));
}

static enum verdict insist(void *wanted, struct retry *retry, enum verdict so_far)
{
    (void)so_far;
    if (retry->destination.kind == CALL_GETADDRINFO)
        retry->error = EAI_AGAIN;
    return *(enum verdict *)wanted;
}

/* REASON_NONE if the call is retried. */
static enum reason reviewed(struct retry retry, int error, enum verdict wanted)
{
    enum verdict verdict =
        retry_step(&retry, error, START_NS, NULL, &(struct reviewer){insist, &wanted});
    EXPECT_EQ(verdict, retry.reason == REASON_NONE ? VERDICT_RETRY : VERDICT_GIVE_UP);
    return retry.reason;
}

TEST(reviewer_can_veto_widen_and_reject)
{
    EXPECT_EQ(reviewed(connect_with(""), ECONNREFUSED, VERDICT_GIVE_UP), REASON_HOOK);
    EXPECT_EQ(reviewed(connect_with(""), ECONNREFUSED, VERDICT_ACCEPT), REASON_HOOK);
    EXPECT_EQ(reviewed(connect_with(""), EACCES, VERDICT_RETRY), REASON_NONE);
    EXPECT_EQ(reviewed(retry_for("", CALL_GETADDRINFO, "db"), 0, VERDICT_RETRY), REASON_NONE);
}

TEST(limits_bind_a_reviewer)
{
    struct retry paused = connect_with("");
    paused.exemption = REASON_PAUSED;
    EXPECT_EQ(reviewed(paused, ECONNREFUSED, VERDICT_RETRY), REASON_PAUSED);
    EXPECT_EQ(reviewed(connect_with("attempts=1"), EACCES, VERDICT_RETRY), REASON_RETRIES_OFF);
    EXPECT_EQ(reviewed(connect_with("deadline=0"), EACCES, VERDICT_RETRY), REASON_DEADLINE);
    EXPECT_EQ(reviewed(connect_with("on=any"), EINTR, VERDICT_RETRY), REASON_UNSAFE);
}

static void follow_failing_call(struct retry *retry, struct random *random)
{
    int64_t now_ns = START_NS;
    while (retry->attempts < 50 &&
           retry_step(retry, ECONNREFUSED, now_ns, random, NULL) == VERDICT_RETRY) {
        EXPECT_BETWEEN(retry->due_ns, now_ns, retry_deadline_ns(retry));
        EXPECT(retry->attempts < retry->policy.attempts);
        now_ns = capped_sum(retry->due_ns, random_between(random, 0, MILLISECOND));
    }
    EXPECT(retry->attempts == smaller(50, retry->policy.attempts) ||
           now_ns >= retry_deadline_ns(retry));
}

TEST(no_policy_goes_past_its_limits_or_stops_short_of_them)
{
    struct random random = {.seed = PROPERTY_SEED};
    const struct retry fresh = connect_with("");
    for (int i = 0; i < PROPERTY_CASES; i++) {
        struct retry retry = fresh;
        retry.policy = random_policy(&random);
        in_case(policy_text(&retry.policy, ~(1U << KEY_ON)));
        follow_failing_call(&retry, &random);
    }
}
