/* What ends a wait early, besides a stand-in: a learnt time-out, a live edit, and serving. */
#include "tests/support/probes.h"
#include "tests/support/scenario.h"

#include <netdb.h>
#include <setjmp.h>
#include <stdio.h>

#define LONG "RETRY_DEADLINE=1m "

/* A connect in an event loop that has a timer of its own. Returns its error, or -1 at that timer.
 */
static int connect_within(int timeout_ms)
{
    long long start_ms = now_ms();
    int fd = begin_connect(LOOPBACK, PORT);
    int epoll = epoll_watching(fd, EPOLLOUT);
    uint32_t events = 0;
    while (!events && ms_since(start_ms) < timeout_ms)
        events = next_events(epoll, 50);
    int error = events ? socket_error(fd) : -1;
    close(fd);
    close(epoll);
    return error;
}

SCENARIO(hidden_timeout_is_learnt_from_the_first_abandoned_call, LONG)
{
    EXPECT_EQ(connect_within(1000), -1);
    long long start_ms = now_ms();
    EXPECT_EQ(connect_within(PATIENCE_MS), ECONNREFUSED);
    EXPECT(ms_since(start_ms) >= 850);
}

AFTERWARDS(hidden_timeout_is_learnt_from_the_first_abandoned_call)
{
    EXPECT_CONTAINS(scenario_stderr(), "own time-out, seen on an earlier call");
}

SCENARIO(rule_that_names_the_destination_outlasts_a_learnt_timeout, LONG "RETRY_RULES=to=" LOOPBACK)
{
    EXPECT_EQ(connect_within(600), -1);
    EXPECT_EQ(connect_within(1200), -1);
}

SCENARIO(cancellation_of_one_call_among_others_teaches_nothing, LONG)
{
    begin_connect(LOOPBACK, PORT);
    EXPECT_EQ(connect_within(600), -1);
    EXPECT_EQ(connect_within(1500), -1);
}

SCENARIO(loser_of_a_race_teaches_nothing, LONG)
{
    int listener = listen_on(LOOPBACK, PORT);
    add_rule("input", "tcp sport 7999 reject with tcp reset");
    int loser = socket_for(LOOPBACK, SOCK_STREAM | SOCK_NONBLOCK);
    bind_to(loser, LOOPBACK, 7999);
    connect_to(loser, LOOPBACK, PORT);
    EXPECT_EQ(next_events(epoll_watching(loser, EPOLLOUT), 600), 0);
    int winner = MUST(dial(LOOPBACK, PORT));
    close(loser);
    close(winner);
    close(listener);
    EXPECT_EQ(connect_within(1200), -1);
}

static void turn_retries_off(void *unused)
{
    (void)unused;
    await_refusal();
    write_file("new", "retry attempts=1\n");
    rename("new", "rules");
    pause();
}

SCENARIO(live_edit_releases_the_calls_that_wait,
         "RETRY_CONFIG=rules RETRY_DEADLINE=1h RETRY_DELAY=1h RETRY_ON=+EAI_NONAME")
{
    write_file("rules", "");
    int pending = begin_connect(LOOPBACK, PORT);
    start_fixture(turn_retries_off, NULL);
    EXPECT_ERRNO(dial(LOOPBACK, PORT), ECONNREFUSED);
    EXPECT_EQ(await_outcome(pending), ECONNREFUSED);
}

AFTERWARDS(live_edit_releases_the_calls_that_wait)
{
    EXPECT_CONTAINS(scenario_stderr(), "retries are off");
}

#define MISSING_NAMES "RETRY_ON=+EAI_NONAME RETRY_LOG_LEVEL=info "

static void serve_once(void)
{
    int listener = listen_on(LOOPBACK, OTHER_PORT);
    MUST(dial(LOOPBACK, OTHER_PORT));
    accept_one(listener);
}

SCENARIO(event_loop_waits_in_a_lookup_only_until_it_serves, MISSING_NAMES "RETRY_ATTEMPTS=3")
{
    start_dns((struct dns_plan){.fault = DNS_NXDOMAIN});
    next_events(new_epoll(), 0);
    EXPECT_EQ(count_addresses("before.test"), EAI_NONAME);
    serve_once();
    EXPECT_EQ(count_addresses("after.test"), EAI_NONAME);
    pid_t child = MUST(fork());
    if (child == 0)
        exit(count_addresses("child.test") != EAI_NONAME);
    expect_child_succeeds(child);
}

AFTERWARDS(event_loop_waits_in_a_lookup_only_until_it_serves)
{
    EXPECT_ROW("getaddrinfo", "before.test", "attempts=3");
    EXPECT_ROW("getaddrinfo", "after.test", "attempts=1");
    EXPECT_ROW("getaddrinfo", "child.test", "attempts=3");
    EXPECT_CONTAINS(scenario_stderr(), "not retried: this thread runs the event loop");
}

static void *look_up_late_name(void *unused)
{
    EXPECT_EQ(count_addresses("late.test"), 1);
    return unused;
}

SCENARIO(one_thread_at_a_time_waits_in_the_lookups_of_a_server,
         MISSING_NAMES LONG "RETRY_RULES='to=next.test attempts=3'")
{
    start_dns((struct dns_plan){.fault = DNS_NXDOMAIN});
    serve_once();
    pthread_t thread = start_thread(look_up_late_name, NULL);
    AWAIT(strstr(scenario_stderr(), "next in"));
    EXPECT_EQ(count_addresses("other.test"), EAI_NONAME);
    write_file("/etc/hosts", LOOPBACK " late.test\n");
    join_thread(thread);
    EXPECT_EQ(count_addresses("next.test"), EAI_NONAME);
}

AFTERWARDS(one_thread_at_a_time_waits_in_the_lookups_of_a_server)
{
    EXPECT_ROW("getaddrinfo", "other.test", "attempts=1");
    EXPECT_ROW("getaddrinfo", "next.test", "attempts=3");
    EXPECT_CONTAINS(scenario_stderr(), "another thread already waits in a lookup");
}

static sigjmp_buf before_lookup;

static void jump_back(int number)
{
    siglongjmp(before_lookup, number);
}

/* The unused part of the buffer still holds all that the lookup left on the stack. */
__attribute__((noinline)) static void fail_from_a_deep_frame(void)
{
    volatile char buffer[32 * 1024];
    buffer[0] = 3;
    EXPECT_EQ(attempts_to(LOOPBACK, PORT), buffer[0]);
    EXPECT(count_addresses("localhost") > 0);
}

SCENARIO(jump_out_of_a_lookup_leaves_later_retries_on, "RETRY_ATTEMPTS=3")
{
    start_dns((struct dns_plan){.fault = DNS_SILENT});
    signal(SIGALRM, jump_back);
    if (sigsetjmp(before_lookup, 1) == 0) {
        ualarm(100 * 1000, 0);
        count_addresses("db.test");
        FAIL("the lookup returned");
    }
    fail_from_a_deep_frame();
}

AFTERWARDS(jump_out_of_a_lookup_leaves_later_retries_on)
{
    EXPECT_ROW("getaddrinfo", "localhost", "calls=1");
}

static int begin_health_check(void)
{
    int fd = socket_for(LOOPBACK, SOCK_STREAM | SOCK_NONBLOCK);
    set_option(fd, IPPROTO_TCP, TCP_QUICKACK, 0);
    EXPECT_ERRNO(connect_to(fd, LOOPBACK, PORT), EINPROGRESS);
    return fd;
}

SCENARIO(health_check_gets_its_error_at_once, LONG "RETRY_STATS=always")
{
    EXPECT_EQ(await_outcome(begin_health_check()), ECONNREFUSED);
}

AFTERWARDS(health_check_gets_its_error_at_once)
{
    EXPECT_ROW("connect", DESTINATION, "calls=1 attempts=1 failed=1");
    EXPECT_CONTAINS(scenario_stderr(), "health check");
}

SCENARIO(health_check_is_retried_where_a_rule_names_it, LONG "RETRY_RULES=to=" LOOPBACK)
{
    require_parking();
    listen_after_refusals(2, PORT);
    await_connection(begin_health_check(), PORT);
}
