#include "tests/cli/shell.h"

#define FAIL_ONCE "RETRY_STATE=state RETRY_ATTEMPTS=2 RETRY_BREAKER=1 " PRELOADED

SANDBOXED_TEST(every_format_shows_the_same_row)
{
    sh(FAIL_ONCE "RETRY_DELAY=0 " KNOCK);
    const char *table = squeezed(output_of("retryshim stats state"));
    EXPECT_CONTAINS(table, "call destination calls attempts succeeded recovered failed ");
    EXPECT_CONTAINS(table, "\nconnect " DESTINATION " 1 2 0 0 1 ");
    EXPECT_CONTAINS(table, "\nconnect " DESTINATION ": failing for ");
    EXPECT_CONTAINS(table, "; retries are paused\n");
    load_rows_of("state");
    EXPECT_ROW("connect", DESTINATION, "calls=1 attempts=2 failed=1 last_error=ECONNREFUSED");
    EXPECT_QUIET("RETRY_STATE=state retryshim stats --format=json | python3 -c 'import json, sys\n"
                 "[row] = json.load(sys.stdin); print(row[\"program\"], row[\"attempts\"])'",
                 "nc 2\n");
    const char *metrics = output_of("retryshim stats state --format prometheus");
    EXPECT_CONTAINS(metrics, "# TYPE retryshim_attempts_total counter\nretryshim_attempts_total"
                             "{call=\"connect\",destination=\"" DESTINATION "\"} 2\n");
    EXPECT_CONTAINS(metrics,
                    "retryshim_paused{call=\"connect\",destination=\"" DESTINATION "\"} 1\n");
}

SANDBOXED_TEST(hostile_name_stays_text)
{
    write_file("name", "=a\"b\nc\033[2J");
    sh(FAIL_ONCE "RETRY_CHAOS=fail=EAI_AGAIN getent ahosts \"$(cat name)\"");
    EXPECT_CONTAINS(output_of("retryshim stats state"), " =a\"b\\x0ac\\x1b[2j");
    EXPECT_CONTAINS(output_of("retryshim stats state --format csv"),
                    ",\"'=a\"\"b\\x0ac\\x1b[2j\",");
    const char *escaped = "\"=a\\\"b\\\\x0ac\\\\x1b[2j\"";
    EXPECT_CONTAINS(output_of("retryshim stats state --format json"), escaped);
    EXPECT_CONTAINS(output_of("retryshim stats state --format prometheus"), escaped);
}

SANDBOXED_TEST(colour_needs_a_terminal_and_no_refusal)
{
    sh(FAIL_ONCE KNOCK);
    setenv("TERM", "xterm", 1);
    EXPECT_CONTAINS(output_of("NO_COLOR= " ON_A_TERMINAL "'' retryshim stats state"), "\033[31m");
    EXPECT_LACKS(output_of("NO_COLOR=1 " ON_A_TERMINAL "'' retryshim stats state"), "\033");
    EXPECT_LACKS(output_of("NO_COLOR= retryshim stats state"), "\033");
}

static const char *last_frame(void)
{
    const char *frame = "";
    for (const char *at = read_file("frames"); (at = strstr(at, "last_error")); at++)
        frame = strstr(at, "\n\n") ? at : frame;
    return frame;
}

SANDBOXED_TEST(watch_follows_a_call_that_is_still_being_retried)
{
    start("exec retryshim stats --watch state >frames 2>complaints");
    AWAIT(strstr(read_file("complaints"), "still watching"));
    struct process client = start("RETRY_STATE=state RETRY_DEADLINE=1m " PRELOADED KNOCK);
    AWAIT(strstr(last_frame(), DESTINATION ": failing for"));
    EXPECT_CONTAINS(last_frame(), "last with ECONNREFUSED");
    start_server((struct server_plan){0});
    EXPECT_EQ(finish_command(client).status, 0);
    AWAIT(!strstr(last_frame(), "failing"));
}

SANDBOXED_TEST(what_cannot_be_shown_is_named)
{
    EXPECT_REFUSAL("retryshim stats missing", 1, "'missing' cannot be used (ENOENT)");
    EXPECT_REFUSAL("retryshim stats /etc/hosts", 1, "is not a retryshim state file");
    EXPECT_REFUSAL("mkfifo fifo; retryshim stats fifo", 1, "is not a retryshim state file");
    EXPECT_REFUSAL("retryshim stats", 2, "needs a FILE");
    EXPECT_REFUSAL("retryshim stats --format xml x", 2, "one of table, json, csv, prometheus");
    EXPECT_REFUSAL(": >empty; retryshim stats empty >/dev/full", 1, "cannot write");
    EXPECT_QUIET("retryshim stats empty --format json", "[]\n");
}

#define WAITER "exec env RETRY_STATE=state RETRY_DEADLINE=1m RETRY_LOG_LEVEL=off " PRELOADED
#define LABELS "{call=\"connect\",destination=\"" DESTINATION "\"} "

static bool is_waiting(int calls)
{
    return strstr(sh("retryshim stats state --format prometheus").out,
                  text("\nretryshim_waiting" LABELS "%d\n", calls));
}

SANDBOXED_TEST(waiting_calls_show_in_every_format_until_they_end_or_are_killed)
{
    struct process doomed = start(WAITER KNOCK);
    struct process others[] = {start(WAITER KNOCK), start(WAITER KNOCK)};
    AWAIT(is_waiting(3));
    sleep_ms(1000);
    EXPECT_CONTAINS(output_of("retryshim stats state"),
                    "\nconnect " DESTINATION ": 3 calls are waiting, the longest for ");
    load_rows_of("state");
    EXPECT_ROW("connect", DESTINATION, "calls=0 waiting=3 longest_wait_ms>999");
    EXPECT_QUIET(
        "retryshim stats state --format=json | python3 -c 'import json, sys\n"
        "[row] = json.load(sys.stdin); print(row[\"waiting\"], row[\"longest_wait_ms\"] > 999)'",
        "3 True\n");

    /* It is not reaped, so its pid still exists. */
    MUST(kill(doomed.pid, SIGKILL));
    AWAIT(is_waiting(2));
    start_server((struct server_plan){0});
    for (int i = 0; i < COUNT_OF(others); i++)
        EXPECT_EQ(finish_command(others[i]).status, 0);
    EXPECT(is_waiting(0));
}

SANDBOXED_TEST(caller_in_another_container_counts_while_it_is_heard_from)
{
    start("exec unshare --pid --kill-child --mount-proc sh -c '" WAITER KNOCK "'");
    AWAIT(is_waiting(1));
    const char *later = output_of("FAKETIME=+30s LD_PRELOAD='/usr/$LIB/faketime/libfaketime.so.1' "
                                  "retryshim stats state --format prometheus");
    EXPECT_CONTAINS(later, "\nretryshim_waiting" LABELS "0\n");
}
