#include "policy/counts.h"
#include "tests/support/interruption.h"
#include "tests/unit/fixture.h"

static struct count_table table;

static struct count_row *row_for_port(enum call_kind kind, int port)
{
    struct destination destination = {.kind = kind, .has_address = true, .name = "db"};
    destination.port = (uint16_t)port;
    return counts_row_for(&table, &destination);
}

static struct report_row read_row(const struct count_row *row, bool at_exit)
{
    struct report_row report;
    counts_read(row, at_exit, &report);
    return report;
}

static long long total_calls(void)
{
    long long calls = 0;
    size_t cursor = 0;
    for (struct count_row *row; (row = counts_next(&table, &cursor));)
        calls += (long long)read_row(row, true).counts[COUNT_CALLS];
    return calls;
}

TEST(rows_come_oldest_first_and_once_each)
{
    struct count_row *connect = row_for_port(CALL_CONNECT, 80);
    struct count_row *send = row_for_port(CALL_SEND, 80);
    size_t cursor = 0;
    EXPECT(row_for_port(CALL_CONNECT, 80) == connect);
    EXPECT(counts_next(&table, &cursor) == connect);
    EXPECT(counts_next(&table, &cursor) == send);
    EXPECT(counts_next(&table, &cursor) == NULL);
    EXPECT_TEXT(read_row(connect, false).destination, "db:80");
}

TEST(calls_are_the_sum_of_their_outcomes_and_open_ones_are_abandoned_at_exit)
{
    struct count_row *row = row_for_port(CALL_CONNECT, 80);
    counts_add_plain_successes(row, 1);
    row->counts[COUNT_RECOVERED] = 2;
    row->counts[COUNT_FAILED] = 4;
    row->open_calls = 8;
    row->plain_unfinished = 16;
    EXPECT_EQ(read_row(row, false).counts[COUNT_CALLS], 7);
    EXPECT_EQ(read_row(row, true).counts[COUNT_CALLS], 31);
    EXPECT_EQ(read_row(row, true).counts[COUNT_ABANDONED], 24);
    EXPECT_EQ(read_row(row, true).counts[COUNT_ATTEMPTS], 17);
    counts_reset(&table);
    EXPECT_EQ(total_calls(), 0);
    EXPECT(row_for_port(CALL_CONNECT, 80) == row);
}

static void *count_past_the_limit(void *unused)
{
    for (int port = 1; port <= MAX_DESTINATIONS + 500; port++)
        counts_add_plain_successes(row_for_port(CALL_CONNECT, port), 1);
    return unused;
}

TEST(destinations_past_the_limit_share_a_row)
{
    count_past_the_limit(NULL);
    struct report_row others = read_row(row_for_port(CALL_CONNECT, 60000), true);
    EXPECT_TEXT(others.destination, OTHER_DESTINATIONS);
    EXPECT_EQ(others.counts[COUNT_CALLS], 500);
    EXPECT_TEXT(row_for_port(CALL_CONNECT, MAX_DESTINATIONS)->label, "db:2048");
    EXPECT_EQ(row_for_port(CALL_SEND, 1)->kind, CALL_SEND);
}

TEST(threads_lose_no_count)
{
    pthread_t threads[4];
    for (int i = 0; i < COUNT_OF(threads); i++)
        threads[i] = start_thread(count_past_the_limit, NULL);
    for (int i = 0; i < COUNT_OF(threads); i++)
        join_thread(threads[i]);
    EXPECT_EQ(total_calls(), 4L * (MAX_DESTINATIONS + 500));
}
