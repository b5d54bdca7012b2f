/* All who wait for one destination share one budget of retries. */
#include "tests/support/probes.h"
#include "tests/support/scenario.h"

#include <stdio.h>
#include <sys/resource.h>

enum {
    CROWD = 5000,
    OUTAGE_MS = 3000,
    TICK_MS = 10,
    DEFAULT_RATE = 100,
    BURST = 10
};

struct storm {
    int epoll;
    int connected;
    long long next_tick_ms;
    long long worst_lateness_ms;
};

static void add_pending_socket(struct storm *storm)
{
    int fd = begin_connect(LOOPBACK, PORT);
    struct epoll_event interest = {EPOLLOUT | EPOLLONESHOT, {.fd = fd}};
    MUST(epoll_ctl(storm->epoll, EPOLL_CTL_ADD, fd, &interest));
}

static void turn_loop(struct storm *storm)
{
    struct epoll_event events[64];
    long long lateness_ms = ms_since(storm->next_tick_ms);
    if (lateness_ms > storm->worst_lateness_ms)
        storm->worst_lateness_ms = lateness_ms;
    if (lateness_ms >= 0)
        storm->next_tick_ms = now_ms() + TICK_MS;
    int timeout_ms = lateness_ms >= 0 ? TICK_MS : (int)-lateness_ms;
    int count = MUST(epoll_wait(storm->epoll, events, COUNT_OF(events), timeout_ms));
    for (int i = 0; i < count; i++, storm->connected++)
        EXPECT_EQ(peer_port(events[i].data.fd), PORT);
}

SCENARIO(crowd_of_pending_sockets_shares_the_rate, "RETRY_DEADLINE=50s")
{
    require_descriptors(CROWD + 100);
    count_attempts(PORT);
    struct storm storm = {.epoll = new_epoll()};
    long long start_ms = now_ms();
    for (int i = 0; i < CROWD; i++)
        add_pending_socket(&storm);
    for (long long outage_ms = storm.next_tick_ms = now_ms(); ms_since(outage_ms) < OUTAGE_MS;)
        turn_loop(&storm);
    int retries = attempts_seen(PORT) - CROWD;
    printf("%d retries in %lld ms\n", retries, ms_since(start_ms));
    EXPECT_BETWEEN(retries, DEFAULT_RATE / 2, ms_since(start_ms) * DEFAULT_RATE / 1000 + BURST + 1);

    struct server *server = start_server((struct server_plan){0});
    start_ms = storm.next_tick_ms = now_ms();
    while (storm.connected < CROWD)
        turn_loop(&storm);
    printf("all connected in %lld ms; the timer was %lld ms late at worst\n", ms_since(start_ms),
           storm.worst_lateness_ms);
    /* At the rate, they would have needed 50 s. */
    EXPECT_BETWEEN(ms_since(start_ms), 0, 20000);
    EXPECT_BETWEEN(storm.worst_lateness_ms, 0, OUTAGE_MS / 2);
    AWAIT(server->accepts == CROWD);
}

AFTERWARDS(crowd_of_pending_sockets_shares_the_rate)
{
    EXPECT_ROW("connect", DESTINATION,
               text("calls=%d recovered=%d attempts=%d", CROWD, CROWD, attempts_seen(PORT)));
    EXPECT_BETWEEN(count_occurrences(scenario_stderr(), "\n"), 1, 50);
}

/* Large enough that all but the first of its line sleep for seconds. */
enum {
    LINE = 600,
    WELL_BEFORE_THEY_WAKE_MS = 2500
};

struct line {
    int epoll;
    int fds[LINE];
};

static void form_line(struct line *line, int port)
{
    require_parking();
    require_descriptors(2 * LINE + 100);
    line->epoll = new_epoll();
    for (int i = 0; i < LINE; i++) {
        line->fds[i] = begin_connect(LOOPBACK, port);
        struct epoll_event interest = {EPOLLOUT | EPOLLONESHOT, {.fd = line->fds[i]}};
        MUST(epoll_ctl(line->epoll, EPOLL_CTL_ADD, line->fds[i], &interest));
    }
    EXPECT_EQ(next_events(line->epoll, 400), 0);
}

static void expect_outcomes(const struct line *line, int count, int error)
{
    struct epoll_event event;
    for (int i = 0; i < count; i++) {
        EXPECT_EQ(epoll_wait(line->epoll, &event, 1, WELL_BEFORE_THEY_WAKE_MS), 1);
        EXPECT_EQ(socket_error(event.data.fd), error);
    }
}

SCENARIO(crowd_wakes_its_loop_less_often_than_it_retries, "RETRY_DEADLINE=1m")
{
    leave_out_if(UNDER_SANITIZER, "the checker's own locks put threads to sleep");
    struct line line;
    struct rusage before, after;
    form_line(&line, PORT);
    count_attempts(PORT);
    MUST(getrusage(RUSAGE_THREAD, &before));
    EXPECT_EQ(next_events(line.epoll, 2000), 0);
    MUST(getrusage(RUSAGE_THREAD, &after));
    EXPECT_BETWEEN(after.ru_nvcsw - before.ru_nvcsw, 1, attempts_seen(PORT) / 2);
}

SCENARIO(end_of_a_line_connects_after_its_front_has_left, "RETRY_DEADLINE=1m RETRY_RATE=20")
{
    struct line line;
    form_line(&line, PORT);
    for (int i = 0; i < LINE - 1; i++)
        close(line.fds[i]);
    listen_on(LOOPBACK, PORT);
    expect_outcomes(&line, 1, 0);
}

SCENARIO(line_for_a_dead_server_does_not_hold_up_another, "RETRY_DEADLINE=1m RETRY_FAILOVER=off")
{
    struct line dead, late;
    form_line(&dead, OTHER_PORT);
    form_line(&late, PORT);
    MUST(listen(listen_on(LOOPBACK, PORT), LINE));
    expect_outcomes(&late, LINE, 0);
}

static void *await_own_line(void *line)
{
    expect_outcomes(line, LINE, 0);
    return NULL;
}

SCENARIO(each_loop_keeps_its_own_line_moving, "RETRY_DEADLINE=1m")
{
    struct line lines[2];
    form_line(&lines[0], PORT);
    form_line(&lines[1], PORT);
    pthread_t thread = start_thread(await_own_line, &lines[1]);
    MUST(listen(listen_on(LOOPBACK, PORT), 2 * LINE));
    expect_outcomes(&lines[0], 1, 0);
    join_thread(thread);
}

SCENARIO(edit_that_ends_the_retries_releases_a_whole_line,
         "RETRY_DEADLINE=1m RETRY_CONFIG=rules.conf RETRY_RELOAD=200ms")
{
    struct line line;
    write_file("rules.conf", "");
    form_line(&line, PORT);
    write_file("rules.conf", "retry attempts=1");
    expect_outcomes(&line, LINE, ECONNREFUSED);
}

SCENARIO(line_ends_at_its_deadline, "RETRY_DEADLINE=2s RETRY_RATE=10 RETRY_BREAKER=off")
{
    struct line line;
    form_line(&line, PORT);
    expect_outcomes(&line, LINE, ECONNREFUSED);
}

SCENARIO(timeout_that_is_set_in_line_is_kept, "RETRY_DEADLINE=1m RETRY_RATE=10")
{
    struct line line;
    form_line(&line, PORT);
    for (int i = 0; i < LINE; i++)
        set_option(line.fds[i], IPPROTO_TCP, TCP_USER_TIMEOUT, 1500);
    long long start_ms = now_ms();
    expect_outcomes(&line, LINE, ECONNREFUSED);
    EXPECT_BETWEEN(ms_since(start_ms), 0, 4000);
}

static void *dial_until_refused(void *unused)
{
    EXPECT_ERRNO(dial(LOOPBACK, PORT), ECONNREFUSED);
    return unused;
}

SCENARIO(rate_delays_threads_but_takes_no_attempt_away,
         "RETRY_RATE=10 RETRY_DELAY=0 RETRY_ATTEMPTS=3 RETRY_BREAKER=off")
{
    pthread_t threads[5];
    long long start_ms = now_ms();
    for (int i = 0; i < COUNT_OF(threads); i++)
        threads[i] = start_thread(dial_until_refused, NULL);
    for (int i = 0; i < COUNT_OF(threads); i++)
        join_thread(threads[i]);
    EXPECT(ms_since(start_ms) >= 900);
}

AFTERWARDS(rate_delays_threads_but_takes_no_attempt_away)
{
    EXPECT_ROW("connect", DESTINATION, "calls=5 attempts=15");
}

SCENARIO(attempt_at_the_deadline_is_exempt_from_the_rate,
         "RETRY_RATE=1 RETRY_DEADLINE=900ms RETRY_DELAY=1ms")
{
    int fds[20];
    for (int i = 0; i < COUNT_OF(fds); i++)
        fds[i] = begin_connect(LOOPBACK, PORT);
    for (int i = 0; i < COUNT_OF(fds); i++)
        EXPECT_EQ(await_outcome(fds[i]), ECONNREFUSED);
}

AFTERWARDS(attempt_at_the_deadline_is_exempt_from_the_rate)
{
    EXPECT_ROW("connect", DESTINATION, "failed=20 attempts>39 attempts<45");
}

SCENARIO(rate_can_be_lifted, "RETRY_RATE=unlimited RETRY_DELAY=0 RETRY_ATTEMPTS=3000")
{
    long long start_ms = now_ms();
    EXPECT_EQ(attempts_to(LOOPBACK, PORT), 3000);
    EXPECT_BETWEEN(ms_since(start_ms), 0, 20000);
}

static atomic_long sleeps;

static void *dial_and_count_sleeps(void *unused)
{
    struct rusage usage;
    EXPECT_ERRNO(dial(LOOPBACK, PORT), ECONNREFUSED);
    MUST(getrusage(RUSAGE_THREAD, &usage));
    sleeps += usage.ru_nvcsw;
    return unused;
}

SCENARIO(crowd_of_threads_looks_around_less_often, "RETRY_DEADLINE=4s RETRY_BREAKER=off")
{
    leave_out_if(UNDER_SANITIZER, "the checker's own locks put threads to sleep");
    pthread_t threads[150];
    for (int i = 0; i < COUNT_OF(threads); i++)
        threads[i] = start_thread(dial_and_count_sleeps, NULL);
    for (int i = 0; i < COUNT_OF(threads); i++)
        join_thread(threads[i]);
    /* One alone would wake 80 times. Waits for the lock count too. */
    EXPECT_BETWEEN(sleeps / COUNT_OF(threads), 1, 70);
}
