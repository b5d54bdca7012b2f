/* The breaker and the shared budget of retries, on a clock that the test moves. */
#include "policy/breaker.h"
#include "tests/unit/fixture.h"

static struct health_table table;

static struct retry call_under(const char *variables)
{
    return retry_for(variables, CALL_CONNECT, "10.0.0.1:80");
}

TEST(destination_is_remembered_until_it_is_forgotten)
{
    EXPECT(!health_find(&table, 7));
    health_claim(&table, 7, START_NS)->give_ups = 2;
    EXPECT_EQ(health_claim(&table, 7, START_NS + SECOND)->give_ups, 2);
    health_forget(&table, 7);
    EXPECT(!health_find(&table, 7));
    EXPECT_EQ(health_claim(&table, 7, START_NS)->give_ups, 0);
}

TEST(full_set_forgets_the_destination_that_has_been_quiet_longest)
{
    for (uint64_t way = 1; way <= HEALTH_WAYS; way++)
        health_claim(&table, way * HEALTH_SETS, way == 3 ? SECOND : START_NS)->give_ups = 3;
    EXPECT_EQ(health_claim(&table, UINT64_C(99) * HEALTH_SETS, START_NS)->give_ups, 0);
    for (uint64_t way = 1; way <= HEALTH_WAYS; way++)
        EXPECT_EQ(health_find(&table, way * HEALTH_SETS) == NULL, way == 3);
}

TEST(breaker_opens_at_its_count)
{
    struct policy usual = connect_policy("");
    struct policy off = connect_policy("RETRY_BREAKER=off");
    EXPECT(!breaker_is_open(&(struct health){.give_ups = 2}, &usual));
    EXPECT(breaker_is_open(&(struct health){.give_ups = 3}, &usual));
    EXPECT(!breaker_is_open(&(struct health){.give_ups = 1000000}, &off));
}

TEST(only_a_whole_idle_cooldown_ends_a_pause)
{
    struct policy policy = connect_policy("");
    struct health health = {.give_ups = 3};
    for (int64_t now_ns = 0; now_ns < HOUR; now_ns += MINUTE - 1)
        breaker_note_failure(&health, &policy, now_ns);
    EXPECT(breaker_is_open(&health, &policy));
    breaker_note_failure(&health, &policy, health.last_failure_ns + MINUTE);
    EXPECT(!breaker_is_open(&health, &policy));
    EXPECT_EQ(health.failing_since_ns, health.last_failure_ns);
}

TEST(only_a_call_that_used_up_its_retries_counts)
{
    struct retry retry = call_under("");
    for (retry.reason = 0; retry.reason < REASON_COUNT; retry.reason++)
        EXPECT_EQ(breaker_counts(&(struct health){0}, &retry, false, START_NS),
                  retry.reason == REASON_ATTEMPTS || retry.reason == REASON_DEADLINE);
}

TEST(abandoned_call_counts_once_the_outage_is_a_deadline_old)
{
    struct retry retry = call_under("");
    struct health *health = health_claim(&table, 7, START_NS);
    EXPECT(!breaker_counts(health, &retry, true, START_NS + HOUR));
    retry.error = ECONNREFUSED;
    EXPECT(!breaker_counts(health, &retry, true, START_NS + 10 * SECOND - 1));
    EXPECT(breaker_counts(health, &retry, true, START_NS + 10 * SECOND));
}

struct waiter {
    int64_t due_ns;
    int refusals;
};

/* Callers that want another retry a millisecond after each. Returns the retries of ten seconds. */
static int retries_admitted(const char *variables, int crowd)
{
    struct waiter waiters[1000] = {0};
    struct retry retry = call_under(text("RETRY_DEADLINE=1h\n%s", variables));
    int64_t budget = 0;
    struct random random = {.seed = PROPERTY_SEED};
    int admitted = 0;
    for (int64_t now_ns = START_NS; now_ns < START_NS + 10 * SECOND; now_ns += MILLISECOND)
        for (struct waiter *waiter = waiters; waiter < waiters + crowd; waiter++) {
            if (waiter->due_ns > now_ns)
                continue;
            waiter->due_ns = rate_admit(&budget, &retry, &waiter->refusals, now_ns, &random);
            EXPECT_BETWEEN(waiter->due_ns, now_ns, now_ns + 250 * MILLISECOND);
            if (waiter->due_ns == now_ns) {
                admitted++;
                waiter->refusals = 0;
            }
        }
    return admitted;
}

TEST(crowd_of_any_size_gets_the_rate)
{
    EXPECT_BETWEEN(retries_admitted("", 1), 990, 1010);
    EXPECT_BETWEEN(retries_admitted("", 30), 990, 1010);
    EXPECT_BETWEEN(retries_admitted("", 1000), 990, 1010);
    EXPECT_BETWEEN(retries_admitted("RETRY_RATE=1", 1000), 9, 10);
    EXPECT_EQ(retries_admitted("RETRY_RATE=unlimited", 10), 100000);
    EXPECT_EQ(retries_admitted("RETRY_RATE=9000000000", 10), 100000);
}

TEST(rate_never_holds_a_retry_past_the_deadline)
{
    struct retry retry = call_under("RETRY_DEADLINE=1s");
    int64_t spent = START_NS + HOUR;
    struct random random = {0};
    int64_t deadline_ns = START_NS + SECOND;
    EXPECT_EQ(rate_admit(&spent, &retry, &(int){0}, deadline_ns - 5, &random), deadline_ns);
    EXPECT_EQ(rate_admit(&spent, &retry, &(int){0}, deadline_ns, &random), deadline_ns);
}

TEST(destination_that_has_recovered_holds_nobody_back)
{
    struct retry retry = call_under("");
    EXPECT_EQ(rate_admit(NULL, &retry, &(int){20}, START_NS, &(struct random){0}), START_NS);
}

TEST(deadlines_in_which_no_wait_ends_count_as_give_ups)
{
    struct retry retry = call_under("");
    struct health health = {0};
    int64_t now_ns = START_NS;
    for (; now_ns < START_NS + 30 * SECOND; now_ns += SECOND) {
        breaker_note_failure(&health, &retry.policy, now_ns);
        EXPECT(!breaker_is_open(&health, &retry.policy));
    }
    breaker_note_failure(&health, &retry.policy, now_ns);
    EXPECT(breaker_is_open(&health, &retry.policy));
    struct policy off = connect_policy("RETRY_BREAKER=off");
    EXPECT(!breaker_is_open(&health, &off));

    retry.reason = REASON_PAUSED;
    health_apply(&health, breaker_change_at_end(&health, &retry, false, now_ns), now_ns);
    EXPECT_EQ(health.give_ups, 3);
    EXPECT_EQ(breaker_change_at_end(&health, &retry, false, now_ns).give_ups, 0);
}

TEST(time_between_calls_that_gave_up_does_not_count)
{
    struct retry retry = call_under("");
    struct health health = {0};
    retry.reason = REASON_DEADLINE;
    for (int call = 0; call < 4; call++) {
        int64_t now_ns = START_NS + 55 * SECOND * call;
        breaker_note_failure(&health, &retry.policy, now_ns);
        EXPECT_EQ(breaker_is_open(&health, &retry.policy), call == 3);
        now_ns += 10 * SECOND;
        health_apply(&health, breaker_change_at_end(&health, &retry, false, now_ns), now_ns);
    }
}

TEST(scopes_keep_their_own_health_and_are_found_without_one)
{
    health_claim(&table, health_key_within(7, 1), START_NS)->give_ups = 3;
    EXPECT(!health_find(&table, health_key_within(7, 2)));
    EXPECT(health_is_known_anywhere(&table, 7));
    EXPECT(!health_is_known_anywhere(&table, 7 + HEALTH_SETS));
}
