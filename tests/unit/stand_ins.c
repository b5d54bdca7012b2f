/* What the stand-in rule remembers: walks, sightings, habits and time-outs. */
#include "policy/stand_ins.h"
#include "tests/unit/fixture.h"

#define MS MILLISECOND

static struct retry failed_call(const char *variables, const char *destination, int64_t waits)
{
    struct retry retry = retry_for(variables, CALL_CONNECT, destination);
    retry.backoff.waits = waits;
    retry.reason = REASON_NEXT_ADDRESS;
    return retry;
}

static bool goes_on(const struct walk *walk, const char *description)
{
    struct destination destination = destination_from(CALL_CONNECT, description);
    return walk_goes_on_to(walk, &destination);
}

TEST(walk_ends_where_it_comes_back_to_an_address)
{
    struct walk walk = {0};
    struct retry first = failed_call("", "db@10.0.0.1:80", 0);
    EXPECT(goes_on(&walk, "db@10.0.0.1:80"));
    walk_pass(&walk, &first);
    EXPECT(!goes_on(&walk, "db@10.0.0.1:80"));
    EXPECT(goes_on(&walk, "db@10.0.0.2:80"));
    EXPECT(goes_on(&walk, "db@10.0.0.1:81"));
    EXPECT(!walk_has_waited(&walk));
}

TEST(walk_shares_its_time_and_its_retries)
{
    const char *budget = "RETRY_ATTEMPTS=5\nRETRY_DEADLINE=10s";
    struct walk walk = {0};
    struct retry first = failed_call(budget, "db@10.0.0.1:80", 2);
    walk_pass(&walk, &first);
    EXPECT(walk_has_waited(&walk));

    struct retry second = failed_call(budget, "db@10.0.0.2:80", 2);
    second.started_ns += 4 * SECOND;
    walk_share_budget(&walk, &second);
    EXPECT_EQ(retry_deadline_ns(&second), START_NS + 10 * SECOND);
    EXPECT_EQ(second.policy.attempts, 3);
    walk_pass(&walk, &second);

    struct retry third = failed_call("RETRY_ATTEMPTS=5\nRETRY_DEADLINE=1m", "db@10.0.0.3:80", 0);
    third.started_ns += 5 * SECOND;
    walk_share_budget(&walk, &third);
    EXPECT_EQ(retry_deadline_ns(&third), START_NS + MINUTE);
    EXPECT_EQ(third.exemption, REASON_ATTEMPTS);
}

TEST(only_a_fresh_failure_rules_a_stand_in_out)
{
    struct sighting sighting = {0};
    EXPECT(!sighting_is_failing(&sighting, START_NS));
    sighting_note(&sighting, PROBE_REFUSED, false, START_NS);
    sighting_note(&sighting, PROBE_SILENT, false, START_NS + 500 * MS);
    EXPECT(sighting_is_failing(&sighting, START_NS + 900 * MS));
    EXPECT(!sighting_is_failing(&sighting, START_NS + SECOND));
    sighting_note(&sighting, PROBE_LISTENS, false, START_NS + 600 * MS);
    EXPECT(!sighting_is_failing(&sighting, START_NS + 600 * MS));
}

TEST(upstream_is_shunned_until_it_is_dialled_again)
{
    const struct sighting sighting = {.handed_over_ns = START_NS};
    EXPECT(sighting_is_shunned(&sighting, START_NS, START_NS + 10 * SECOND));
    EXPECT(!sighting_is_shunned(&sighting, START_NS + 1, START_NS + SECOND));
    EXPECT(!sighting_is_shunned(&sighting, START_NS, START_NS + 12 * SECOND));
}

static bool is_linked(const struct habits *habits, uint64_t host)
{
    int count = 0;
    for (int i = 0; i < MAX_LINKS; i++)
        count += link_endpoint(habits->links[i]) == endpoint_key(host, 80);
    EXPECT(count <= 1);
    return count == 1;
}

TEST(link_lasts_while_the_program_follows_it)
{
    struct habits habits = {0};
    habits_adjust(&habits, endpoint_key(1, 80), 100);
    habits_adjust(&habits, endpoint_key(2, 80), -1);
    for (int misses = 0; misses < 7; misses++) {
        EXPECT(is_linked(&habits, 1));
        habits_adjust(&habits, endpoint_key(1, 80), -1);
    }
    EXPECT(!is_linked(&habits, 1) && !is_linked(&habits, 2));
}

TEST(new_link_takes_the_place_of_the_weakest)
{
    struct habits habits = {0};
    for (int host = 1; host <= MAX_LINKS; host++)
        habits_adjust(&habits, endpoint_key(host, 80), host == 3 ? 1 : 2);
    habits_adjust(&habits, endpoint_key(MAX_LINKS, 80), 1);
    habits_adjust(&habits, endpoint_key(99, 80), 1);
    for (int host = 1; host <= MAX_LINKS; host++)
        EXPECT_EQ(is_linked(&habits, host), host != 3);
    EXPECT(is_linked(&habits, 99));
}

static struct patience after_abandoning(int64_t waited_ns)
{
    struct patience patience = {0};
    patience_note_abandoned(&patience, START_NS - waited_ns, 0, START_NS);
    return patience;
}

TEST(later_calls_end_just_before_a_learnt_timeout)
{
    struct patience patience = after_abandoning(2 * SECOND);
    EXPECT_EQ(patience_end_ns(&patience, START_NS, 0), START_NS + 1800 * MS);
    EXPECT_EQ(patience_end_ns(&patience, START_NS - 500 * MS, 0), UNLIMITED);
    patience = after_abandoning(250 * MS);
    EXPECT_EQ(patience_end_ns(&patience, START_NS, 0), UNLIMITED);
}

TEST(call_that_waits_longer_gives_a_cancellation_away)
{
    struct patience patience = after_abandoning(SECOND);
    patience_note_waiting(&patience, 1200 * MS);
    EXPECT_EQ(patience_end_ns(&patience, START_NS, 0), UNLIMITED);
    patience_note_abandoned(&patience, START_NS, 0, START_NS + SECOND);
    EXPECT_EQ(patience_end_ns(&patience, START_NS + SECOND, 0), UNLIMITED);
}

TEST(timeout_outlasts_an_outage_only_once_a_later_call_has_confirmed_it)
{
    struct patience patience = after_abandoning(SECOND);
    patience_note_abandoned(&patience, START_NS - SECOND, 0, START_NS + MS);
    EXPECT_EQ(patience_end_ns(&patience, START_NS + SECOND, 1), UNLIMITED);
    EXPECT_EQ(patience_end_ns(&patience, START_NS + HOUR, 0), UNLIMITED);
    patience_note_abandoned(&patience, START_NS + HOUR, 1, START_NS + HOUR + SECOND);
    EXPECT_EQ(patience_end_ns(&patience, START_NS + HOUR, 7), START_NS + HOUR + 900 * MS);
    EXPECT_EQ(patience_end_ns(&patience, START_NS + 3 * HOUR, 7), UNLIMITED);
}

TEST(steady_stream_of_abandoned_calls_confirms_a_timeout)
{
    struct patience patience = {0};
    for (int64_t started_ns = START_NS; started_ns < START_NS + 200 * MS; started_ns += 20 * MS)
        patience_note_abandoned(&patience, started_ns, 0, started_ns + SECOND);
    EXPECT_EQ(patience_end_ns(&patience, START_NS + 500 * MS, 0), START_NS + 1400 * MS);
}
