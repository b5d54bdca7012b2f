/* A destination that stays dead stops costing time, yet every call still makes its attempt. */
#include "tests/support/probes.h"
#include "tests/support/scenario.h"

#include <netdb.h>
#include <sched.h>
#include <stdio.h>
#include <sys/time.h>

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

static void fail_in_child(int attempts)
{
    pid_t child = MUST(fork());
    if (child == 0) {
        EXPECT_EQ(attempts_to(LOOPBACK, PORT), attempts);
        _exit(0);
    }
    expect_child_succeeds(child);
}

SCENARIO(forked_workers_share_the_pause_and_its_end, FOUR_ATTEMPTS "RETRY_BREAKER=2")
{
    fail_in_child(4);
    fail_in_child(4);
    fail_in_child(1);
    int listener = listen_on(LOOPBACK, PORT);
    MUST(dial(LOOPBACK, PORT));
    close(listener);
    fail_in_child(4);
}

/* Returns whether the worker got its error before it was killed. */
static bool outlives_its_time_out(void)
{
    pid_t child = MUST(fork());
    if (child == 0) {
        MUST(setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 300000}, NULL));
        dial(LOOPBACK, PORT);
        _exit(0);
    }
    return await_exit(child) == 0;
}

SCENARIO(breaker_opens_though_every_caller_is_killed, "RETRY_DEADLINE=1s RETRY_BREAKER=2")
{
    long long start_ms = now_ms();
    while (!outlives_its_time_out())
        EXPECT(ms_since(start_ms) < 2000 + PATIENCE_MS);
    EXPECT(ms_since(start_ms) >= 2000);
    EXPECT_EQ(attempts_to(LOOPBACK, PORT), 1);
    EXPECT_EQ(count_occurrences(scenario_stderr(), "retries are paused"), 1);
}

SCENARIO(worker_in_another_network_has_its_own_breaker, FOUR_ATTEMPTS "RETRY_BREAKER=1")
{
    EXPECT_EQ(attempts_to(LOOPBACK, PORT), 4);
    pid_t child = MUST(fork());
    if (child == 0) {
        MUST(unshare(CLONE_NEWNET));
        must_run("ip link set lo up");
        EXPECT_EQ(attempts_to(LOOPBACK, PORT), 4);
        listen_on(LOOPBACK, PORT);
        MUST(dial(LOOPBACK, PORT));
        _exit(0);
    }
    expect_child_succeeds(child);
    EXPECT_EQ(attempts_to(LOOPBACK, PORT), 1);
}

static void expect_health_by_address(void)
{
    write_file("/etc/hosts", "127.0.0.2 db\n127.0.0.3 db\n");
    EXPECT_EQ(count_addresses("db"), 2);
    listen_on("127.0.0.3", PORT);
    for (int call = 0; call < 3; call++) {
        EXPECT_EQ(attempts_to("127.0.0.2", PORT), call < 2 ? 4 : 1);
        MUST(dial("127.0.0.3", PORT));
    }
}

SCENARIO(live_address_does_not_reset_a_dead_one, FOUR_ATTEMPTS "RETRY_BREAKER=2 RETRY_FAILOVER=off")
{
    expect_health_by_address();
}

SCENARIO(nor_does_it_in_the_state_file,
         FOUR_ATTEMPTS "RETRY_BREAKER=2 RETRY_FAILOVER=off RETRY_STATE=state")
{
    expect_health_by_address();
}

SCENARIO(pause_does_not_cut_a_start_up_short,
         FOUR_ATTEMPTS "RETRY_BREAKER=1 RETRY_STARTUP=1m RETRY_LOG_LEVEL=off")
{
    for (int call = 0; call < 3; call++)
        EXPECT_EQ(attempts_to(LOOPBACK, PORT), 4);
}
