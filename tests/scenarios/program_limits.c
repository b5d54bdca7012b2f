/* The program's own signals, time-outs and cancellation end a retried call as they do a bare one.
 */
#include "tests/support/scenario.h"

/* Longer than the test may run, so only the program's own limit can end the call. */
#define ENDLESS "RETRY_DEADLINE=1h"

SCENARIO(alarm_interrupts_a_back_off, ENDLESS)
{
    start_alarms(100, 0);
    EXPECT_ERRNO(dial(LOOPBACK, PORT), EINTR);
    stop_alarms();
    EXPECT(signals_caught > 0);
}

AFTERWARDS(alarm_interrupts_a_back_off)
{
    EXPECT_ROW("connect", DESTINATION, "calls=1 abandoned=1");
}

SCENARIO(restarting_signals_do_not_interrupt, "")
{
    start_late_server(300);
    start_alarms(10, SA_RESTART);
    int fd = MUST(dial(LOOPBACK, PORT));
    stop_alarms();
    EXPECT(signals_caught > 1);
    expect_greeting(fd);
}

SCENARIO(ignored_and_blocked_signals_do_not_interrupt, "")
{
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR1);
    MUST(sigprocmask(SIG_BLOCK, &mask, NULL));
    raise(SIGUSR1);
    start_late_server(300);
    start_command("sleep 0.1"); /* its SIGCHLD is ignored by default */
    MUST(dial(LOOPBACK, PORT));

    MUST(sigprocmask(SIG_BLOCK, NULL, &mask));
    EXPECT(sigismember(&mask, SIGUSR1) && !sigismember(&mask, SIGTERM));
    MUST(sigpending(&mask));
    EXPECT(sigismember(&mask, SIGUSR1));
}

SCENARIO(fatal_signal_ends_a_back_off, ENDLESS " RETRY_DELAY=1h", .signal = SIGALRM)
{
    alarm(1);
    dial(LOOPBACK, PORT);
}

static int interrupted_connect(void)
{
    int fd = socket_for(LOOPBACK, SOCK_STREAM);
    start_alarms(50, 0);
    EXPECT_ERRNO(connect_to(fd, LOOPBACK, PORT), EINTR);
    stop_alarms();
    return fd;
}

SCENARIO(interrupted_connect_goes_on_pending, ENDLESS)
{
    int fd = interrupted_connect();
    expect_connecting(fd);
    int listener = listen_on(LOOPBACK, PORT);
    await_connection(fd, PORT);
    EXPECT_EQ(accept_all(listener), 1);
}

AFTERWARDS(interrupted_connect_goes_on_pending)
{
    EXPECT_ROW("connect", DESTINATION, "calls=1 recovered=1");
}

SCENARIO(interrupted_connect_can_be_called_again, ENDLESS)
{
    int fd = interrupted_connect();
    start_late_server(100);
    EXPECT_EQ(connect_to(fd, LOOPBACK, PORT), 0);
    expect_greeting(fd);
}

SCENARIO(send_timeout_ends_the_wait_but_not_the_connect, ENDLESS)
{
    int fd = socket_for(LOOPBACK, SOCK_STREAM);
    set_timeout(fd, SO_SNDTIMEO, 150);
    long long start_ms = now_ms();
    EXPECT_ERRNO(connect_to(fd, LOOPBACK, PORT), EINPROGRESS);
    EXPECT_BETWEEN(ms_since(start_ms), 140, PATIENCE_MS);
    expect_connecting(fd);
    EXPECT_ERRNO(connect_to(fd, LOOPBACK, PORT), EALREADY);
    listen_on(LOOPBACK, PORT);
    await_connection(fd, PORT);
}

/* signal(7): with a time-out set, connect is never restarted. */
SCENARIO(send_timeout_overrides_restarting, ENDLESS)
{
    int fd = socket_for(LOOPBACK, SOCK_STREAM);
    set_timeout(fd, SO_SNDTIMEO, PATIENCE_MS);
    start_alarms(100, SA_RESTART);
    EXPECT_ERRNO(connect_to(fd, LOOPBACK, PORT), EINTR);
    stop_alarms();
}

static int socket_limited_by(int option, int value)
{
    int fd = socket_for(LOOPBACK, SOCK_STREAM);
    set_option(fd, IPPROTO_TCP, option, value);
    return fd;
}

SCENARIO(user_timeout_bounds_the_retries, ENDLESS)
{
    EXPECT_ERRNO(connect_to(socket_limited_by(TCP_USER_TIMEOUT, 200), LOOPBACK, PORT),
                 ECONNREFUSED);

    int fd = socket_limited_by(TCP_USER_TIMEOUT, 200);
    set_blocking(fd, false);
    EXPECT_ERRNO(connect_to(fd, LOOPBACK, PORT), EINPROGRESS);
    EXPECT_EQ(await_outcome(fd), ECONNREFUSED);
}

SCENARIO(syn_count_bounds_the_retries, ENDLESS)
{
    silence(PORT);
    EXPECT_ERRNO(connect_to(socket_limited_by(TCP_SYNCNT, 1), LOOPBACK, PORT), ETIMEDOUT);
}

AFTERWARDS(syn_count_bounds_the_retries)
{
    EXPECT_ROW("connect", DESTINATION, "attempts=1 last_error=ETIMEDOUT");
}

static void *connect_must_fail(void *fd)
{
    EXPECT_EQ(connect_to(*(int *)fd, LOOPBACK, PORT), -1);
    return NULL;
}

static pthread_t thread_in_back_off(int *fd)
{
    *fd = socket_for(LOOPBACK, SOCK_STREAM);
    pthread_t thread = start_thread(connect_must_fail, fd);
    await_refusal();
    await_sleeping_threads();
    return thread;
}

SCENARIO(cancellation_ends_a_back_off, ENDLESS " RETRY_DELAY=1h")
{
    int fd;
    pthread_t thread = thread_in_back_off(&fd);
    pthread_cancel(thread);
    EXPECT(join_thread(thread) == PTHREAD_CANCELED);
    close(fd);
    listen_on(LOOPBACK, PORT);
    MUST(dial(LOOPBACK, PORT));
}

AFTERWARDS(cancellation_ends_a_back_off)
{
    EXPECT_ROW("connect", DESTINATION, "calls=2 abandoned=1 succeeded=1");
}

SCENARIO(shutdown_from_another_thread_ends_a_back_off, ENDLESS " RETRY_DELAY=200ms")
{
    int fd;
    pthread_t thread = thread_in_back_off(&fd);
    shutdown(fd, SHUT_RDWR);
    int listener = listen_on(LOOPBACK, PORT);
    join_thread(thread);
    EXPECT_EQ(accept_all(listener), 0);
}
