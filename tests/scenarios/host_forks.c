/* fork and vfork at the worst moments, and calls that a second thread would rule out. */
#include "tests/support/every_wrapper.h"
#include "tests/support/probes.h"
#include "tests/support/scenario.h"

#include <sched.h>

enum {
    THREADS = 8,
    FEWEST_FORKS = 200,
    MOST_FORKS = 5000,
    DRAWS = 5
};

static atomic_bool forks_are_over;

static void fail_both_kinds_of_connect(const struct writable_wait *wait)
{
    EXPECT_ERRNO(dial(LOOPBACK, PORT), ECONNREFUSED);
    int fd = begin_connect(LOOPBACK, PORT);
    EXPECT_EQ(wait->wait(fd, 3 * PATIENCE_MS), 1);
    EXPECT_ERRNO(send(fd, "", 1, MSG_NOSIGNAL), ECONNREFUSED);
    MUST(close(fd));
}

static void *use_wrappers_meanwhile(void *unused)
{
    for (int i = 0; !forks_are_over; i++)
        fail_both_kinds_of_connect(&writable_waits[i % WRITABLE_WAIT_COUNT]);
    return unused;
}

SCENARIO(forks_among_busy_threads_never_deadlock,
         "RETRY_ATTEMPTS=2 RETRY_DELAY=0 RETRY_RATE=unlimited RETRY_BREAKER=off RETRY_STATS=off "
         "RETRY_LOG=/dev/null RETRY_LOG_LEVEL=info RETRY_REPORT= RETRY_RULES='to=:7000 delay=0'")
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        threads[i] = start_thread(use_wrappers_meanwhile, NULL);
    long long start_ms = now_ms();
    for (int i = 0; i < MOST_FORKS && (i < FEWEST_FORKS || ms_since(start_ms) < 10000); i++) {
        pid_t child = MUST(fork());
        if (child == 0) {
            fail_both_kinds_of_connect(&writable_waits[i % WRITABLE_WAIT_COUNT]);
            _exit(0);
        }
        expect_child_succeeds(child);
    }
    forks_are_over = true;
    for (int i = 0; i < THREADS; i++)
        join_thread(threads[i]);
}

static void *dial_late_server(void *unused)
{
    MUST(dial(LOOPBACK, PORT));
    return unused;
}

SCENARIO(child_forked_in_a_back_off_counts_from_zero, "RETRY_DEADLINE=1m")
{
    listen_on(LOOPBACK, OTHER_PORT);
    MUST(dial(LOOPBACK, OTHER_PORT));
    int pending = begin_connect(LOOPBACK, PORT);
    pthread_t thread = start_thread(dial_late_server, NULL);
    await_sleeping_threads();
    atomic_bool *is_listening = shared_memory(sizeof *is_listening);
    pid_t child = MUST(fork());
    if (child == 0) {
        AWAIT(*is_listening);
        MUST(poll(NULL, 0, 300));
        MUST(dial(LOOPBACK, OTHER_PORT));
        _exit(0);
    }
    int listener = listen_on(LOOPBACK, PORT);
    *is_listening = true;
    await_connection(pending, PORT);
    join_thread(thread);
    expect_child_succeeds(child);
    EXPECT_EQ(accept_all(listener), 2);
    EXPECT_EQ(report_rows(NULL, NULL), 1);
    EXPECT_ROW("connect", "127.0.0.1:7001", "calls=1 attempts=1");
}

/* The delays that the process logged. */
static const char *draws_of(pid_t pid)
{
    const char *draws = must_run(text("sed -n 's/^retryshim.%d.:.*next in//p' log", pid));
    EXPECT_EQ(count_occurrences(draws, "\n"), DRAWS);
    return draws;
}

static void draw_delays(void)
{
    for (int i = 0; i < DRAWS; i++)
        MUST(close(begin_connect(LOOPBACK, PORT)));
}

static const char *draws_of_a_child(void)
{
    pid_t child = MUST(fork());
    if (child == 0) {
        draw_delays();
        _exit(0);
    }
    expect_child_succeeds(child);
    return draws_of(child);
}

SCENARIO(children_jitter_differently_even_with_a_seed,
         "RETRY_SEED=1 RETRY_DELAY=1h RETRY_DEADLINE=unlimited RETRY_JITTER=full RETRY_LOG=log "
         "RETRY_LOG_LEVEL=info")
{
    const char *first = draws_of_a_child();
    const char *second = draws_of_a_child();
    draw_delays();
    EXPECT_LACKS(first, second);
    EXPECT_LACKS(first, draws_of(getpid()));
    EXPECT_LACKS(second, draws_of(getpid()));
}

SCENARIO(vfork_child_that_closes_the_socket_leaves_the_retries, "")
{
    int fd = begin_connect(LOOPBACK, PORT);
    expect_child_succeeds(vfork_to_close(fd, "/bin/true"));
    int listener = listen_on(LOOPBACK, PORT);
    await_connection(fd, PORT);
    EXPECT_EQ(accept_all(listener), 1);
}

AFTERWARDS(vfork_child_that_closes_the_socket_leaves_the_retries)
{
    EXPECT_ROW("connect", DESTINATION, "calls=1 recovered=1");
}

SCENARIO(user_namespace_can_be_entered_after_retries, EVERY_CALL_FAILS_ONCE)
{
    leave_out_if(running_under("qemu") || UNDER_TSAN, "its extra thread rules out unshare");
    use_every_wrapper(listen_on(LOOPBACK, PORT));
    begin_connect(LOOPBACK, OTHER_PORT);
    MUST(unshare(CLONE_NEWUSER));
}

SCENARIO(vfork_child_that_closes_a_first_attempt_leaves_the_retries, "")
{
    require_parking();
    treat_first(1, PORT, "drop");
    int fd = begin_connect(LOOPBACK, PORT);
    int epoll = epoll_watching(fd, EPOLLOUT | EPOLLET);
    expect_child_succeeds(vfork_to_close(fd, NULL));
    start_late_server(100);
    EXPECT_EQ(next_events(epoll, PATIENCE_MS), EPOLLOUT);
    expect_greeting(fd);
}
