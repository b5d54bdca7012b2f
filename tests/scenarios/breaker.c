/* A destination that stays dead stops costing time, yet every call still makes its attempt. */
#include "tests/support/probes.h"
#include "tests/support/scenario.h"

#include <netdb.h>
#include <stdio.h>

#define FOUR_ATTEMPTS "RETRY_ATTEMPTS=4 RETRY_DELAY=1ms "

enum {
    BATCH_CALLS = 1000,
    BATCH_DEADLINE_MS = 300
};

static void run_batch(int live_listener)
{
    long long start_ms = now_ms();
    for (int i = 0; i < BATCH_CALLS; i++) {
        EXPECT_EQ(attempts_to(LOOPBACK, PORT) > 1, i < 3);
        close(MUST(dial(LOOPBACK, OTHER_PORT)));
        close(accept_one(live_listener));
    }
    printf("the batch took %lld ms\n", ms_since(start_ms));
    EXPECT(ms_since(start_ms) >= 3L * BATCH_DEADLINE_MS);
}

SCENARIO(dead_endpoint_costs_a_batch_three_deadlines, "RETRY_DEADLINE=300ms")
{
    run_batch(listen_on(LOOPBACK, OTHER_PORT));
    int listener = listen_on(LOOPBACK, PORT);
    MUST(dial(LOOPBACK, PORT));
    close(listener);
    EXPECT(attempts_to(LOOPBACK, PORT) > 1);
}

AFTERWARDS(dead_endpoint_costs_a_batch_three_deadlines)
{
    EXPECT_ROW("connect", DESTINATION,
               "failed=1001 succeeded=1 waited_ms<5000 last_error=ECONNREFUSED");
    EXPECT_ROW("connect", "127.0.0.1:7001", "succeeded=1000 attempts=1000");
    EXPECT_EQ(count_occurrences(scenario_stderr(), "retries are paused"), 1);
    EXPECT_CONTAINS(scenario_stderr(), "not retried: the breaker has paused");
}

SCENARIO(only_give_ups_in_a_row_to_one_destination_count, FOUR_ATTEMPTS "RETRY_BREAKER=2")
{
    EXPECT_EQ(attempts_to(LOOPBACK, PORT), 4);
    EXPECT_EQ(attempts_to(LOOPBACK, OTHER_PORT), 4);
    int listener = listen_on(LOOPBACK, PORT);
    MUST(dial(LOOPBACK, PORT));
    close(listener);
    EXPECT_EQ(attempts_to(LOOPBACK, PORT), 4);
    EXPECT_EQ(attempts_to(LOOPBACK, PORT), 4);
    EXPECT_EQ(attempts_to(LOOPBACK, PORT), 1);
    EXPECT_EQ(attempts_to(LOOPBACK, OTHER_PORT), 4);
}

SCENARIO(breaker_can_be_turned_off, FOUR_ATTEMPTS "RETRY_BREAKER=off")
{
    for (int i = 0; i < 6; i++)
        EXPECT_EQ(attempts_to(LOOPBACK, PORT), 4);
}

SCENARIO(idle_cooldown_brings_retries_back, FOUR_ATTEMPTS "RETRY_BREAKER=1 RETRY_COOLDOWN=1500ms")
{
    EXPECT_EQ(attempts_to(LOOPBACK, PORT), 4);
    EXPECT_EQ(attempts_to(LOOPBACK, PORT), 1);
    sleep_ms(1600);
    EXPECT_EQ(attempts_to(LOOPBACK, PORT), 4);
}

SCENARIO(pause_covers_pending_connects_and_their_success_ends_it, FOUR_ATTEMPTS "RETRY_BREAKER=1")
{
    count_attempts(PORT);
    EXPECT_EQ(await_outcome(begin_connect(LOOPBACK, PORT)), ECONNREFUSED);
    EXPECT_EQ(await_outcome(begin_connect(LOOPBACK, PORT)), ECONNREFUSED);
    EXPECT_EQ(attempts_seen(PORT), 4 + 1);
    int listener = listen_on(LOOPBACK, PORT);
    await_connection(begin_connect(LOOPBACK, PORT), PORT);
    close(listener);
    EXPECT_EQ(attempts_to(LOOPBACK, PORT), 4);
}

SCENARIO(call_under_way_keeps_its_retries_when_the_breaker_opens, FOUR_ATTEMPTS "RETRY_BREAKER=1")
{
    count_attempts(PORT);
    int under_way = begin_connect(LOOPBACK, PORT);
    EXPECT_ERRNO(dial(LOOPBACK, PORT), ECONNREFUSED);
    EXPECT_CONTAINS(scenario_stderr(), "retries are paused");
    EXPECT_EQ(await_outcome(under_way), ECONNREFUSED);
    EXPECT_EQ(attempts_seen(PORT), 4 + 4);
}

/* A program whose own time-out is shorter than the deadline never lets a call use up its retries.
 */
SCENARIO(abandoned_calls_pause_retries_after_a_whole_deadline, "RETRY_DEADLINE=1s")
{
    long long start_ms = now_ms();
    int fd;
    while (poll_one(fd = begin_connect(LOOPBACK, PORT), POLLOUT, 50) == 0) {
        close(fd);
        EXPECT(ms_since(start_ms) < PATIENCE_MS);
    }
    EXPECT_EQ(socket_error(fd), ECONNREFUSED);
    EXPECT(ms_since(start_ms) >= 1000);
}

AFTERWARDS(abandoned_calls_pause_retries_after_a_whole_deadline)
{
    EXPECT_ROW("connect", DESTINATION, "abandoned>2 failed=1");
}

SCENARIO(lookups_have_a_breaker_too, FOUR_ATTEMPTS "RETRY_BREAKER=1 RETRY_ON=+EAI_NONAME")
{
    start_dns((struct dns_plan){.fault = DNS_NXDOMAIN});
    EXPECT_EQ(count_addresses("db"), EAI_NONAME);
    EXPECT_EQ(count_addresses("db"), EAI_NONAME);
    write_file("/etc/hosts", "127.0.0.2 db\n");
    EXPECT_EQ(count_addresses("db"), 1);
    write_file("/etc/hosts", "");
    EXPECT_EQ(count_addresses("db"), EAI_NONAME);
}

AFTERWARDS(lookups_have_a_breaker_too)
{
    EXPECT_ROW("getaddrinfo", "db", text("calls=4 attempts=%d", 4 + 1 + 1 + 4));
}
