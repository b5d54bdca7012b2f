/* Handlers and cancellation can strike inside any wrapper, and the library still works after. */
#include "tests/support/every_wrapper.h"
#include "tests/support/scenario.h"
#include "tests/support/transfer.h"

#include <setjmp.h>
#include <sys/time.h>

enum {
    HOUR_MS = 3600000
};

static void expect_later_calls_work(void)
{
    in_case("afterwards");
    listen_after_refusals(4, OTHER_PORT);
    await_connection(begin_connect(LOOPBACK, OTHER_PORT), OTHER_PORT);
    MUST(dial(LOOPBACK, OTHER_PORT));
}

/* Set anew by each handler, so that a slow machine still gets back to the main program. */
static void set_alarm_us(int delay_us)
{
    MUST(setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = delay_us}, NULL));
}

static int datagrams;

static void use_wrappers_in_handler(int number)
{
    (void)number;
    int saved_errno = errno;
    int fd = begin_connect(LOOPBACK, PORT);
    EXPECT_EQ(send(datagrams, "", 1, 0), 1);
    EXPECT_EQ(write(datagrams, "", 1), 1);
    MUST(poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, 0));
    MUST(close(fd));
    signals_caught++;
    set_alarm_us(100);
    errno = saved_errno;
}

static void fail_connects_through_signals(void)
{
    EXPECT_ERRNO(dial(LOOPBACK, PORT), ECONNREFUSED);
    int fd = begin_connect(LOOPBACK, PORT);
    while (poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1) < 0)
        EXPECT_EQ(errno, EINTR);
    EXPECT_EQ(socket_error(fd), ECONNREFUSED);
    MUST(close(fd));
}

SCENARIO(fast_timers_handler_may_use_the_wrappers,
         "RETRY_RULES='to=:7000 attempts=3 delay=50us rate=unlimited breaker=off' "
         "RETRY_SEND_ATTEMPTS=9 RETRY_SEND_DEADLINE=1m RETRY_SEND_DELAY=10us "
         "RETRY_CHAOS='fail=ENOBUFS every=5' RETRY_LOG=/dev/null RETRY_LOG_LEVEL=debug")
{
    bind_to(socket_for(LOOPBACK, SOCK_DGRAM), LOOPBACK, PORT);
    datagrams = socket_for(LOOPBACK, SOCK_DGRAM);
    MUST(connect_to(datagrams, LOOPBACK, PORT));
    struct sigaction action = {.sa_handler = use_wrappers_in_handler, .sa_flags = SA_RESTART};
    MUST(sigaction(SIGALRM, &action, NULL));
    set_alarm_us(100);
    while (signals_caught < 2000)
        fail_connects_through_signals();
    signal(SIGALRM, SIG_IGN);
    expect_later_calls_work();
}

static sigjmp_buf way_out;

static void jump_out(int number)
{
    siglongjmp(way_out, number);
}

static void *back_off_in_connect(void *unused)
{
    dial(LOOPBACK, PORT);
    return unused;
}

static void *back_off_in_poll(void *unused)
{
    await_outcome(begin_connect(LOOPBACK, PORT));
    return unused;
}

static void *back_off_in_lookup(void *call)
{
    (call ? (const struct lookup_call *)call : lookup_calls)->finds("late.test");
    return NULL;
}

static void *back_off_in_send(void *unused)
{
    struct address address = address_of(FAR_IP, PORT);
    sendto(socket_for(FAR_IP, SOCK_DGRAM), "", 1, 0, &address.any, address.size);
    return unused;
}

static const struct {
    const char *name;
    void *(*run)(void *);
} back_offs[] = {{"connect", back_off_in_connect},
                 {"poll", back_off_in_poll},
                 {"lookup", back_off_in_lookup},
                 {"send", back_off_in_send}};

/* The lookup's failure is injected, since libc's resolver is not safe to leave midway. */
#define ENDLESS_BACK_OFFS                       \
    "RETRY_DEADLINE=1h RETRY_SEND_DEADLINE=1h " \
    "RETRY_CHAOS='to=late.test fail=EAI_AGAIN' "

static void jump_out_of(void *(*run)(void *))
{
    if (sigsetjmp(way_out, true) != 0)
        return;
    set_alarm_us(100000);
    run(NULL);
    FAIL("the call returned");
}

SCENARIO(handler_may_jump_out_of_a_back_off, ENDLESS_BACK_OFFS)
{
    signal(SIGALRM, jump_out);
    for (int i = 0; i < COUNT_OF(back_offs); i++) {
        in_case(back_offs[i].name);
        jump_out_of(back_offs[i].run);
    }
    expect_later_calls_work();
    EXPECT(lookup_calls->finds("localhost"));
}

static void expect_cancellation(const char *name, void *(*run)(void *), const void *argument)
{
    in_case(name);
    pthread_t thread = start_thread(run, (void *)argument);
    await_sleeping_threads();
    long long start_ms = now_ms();
    EXPECT_EQ(pthread_cancel(thread), 0);
    EXPECT(join_thread(thread) == PTHREAD_CANCELED);
    EXPECT(ms_since(start_ms) < PATIENCE_MS);
}

SCENARIO(threads_can_be_cancelled_in_every_back_off, ENDLESS_BACK_OFFS)
{
    for (int i = 0; i < COUNT_OF(back_offs); i++)
        expect_cancellation(back_offs[i].name, back_offs[i].run, NULL);
    for (int i = 0; i < LOOKUP_CALL_COUNT; i++)
        expect_cancellation(lookup_calls[i].name, back_off_in_lookup, &lookup_calls[i]);
    expect_later_calls_work();
}

static int stuck_fd;

static void *stick_in_transfer(void *call)
{
    static char data[4096];
    ((const struct transfer_call *)call)->move(stuck_fd, data, sizeof data);
    return NULL;
}

static void *stick_in_wait(void *call)
{
    ((const struct writable_wait *)call)->wait(stuck_fd, HOUR_MS);
    return NULL;
}

static void *close_when_already_cancelled(void *unused)
{
    pthread_cancel(pthread_self());
    close(stuck_fd);
    return unused;
}

static void cancel_in_every_wrapper(int fd)
{
    stuck_fd = fd;
    set_blocking(fd, true);
    for (int i = 0; i < SEND_CALL_COUNT; i++) {
        expect_cancellation(send_calls[i].name, stick_in_transfer, &send_calls[i]);
        expect_cancellation(receive_calls[i].name, stick_in_transfer, &receive_calls[i]);
    }
    for (int i = 0; i < WRITABLE_WAIT_COUNT; i++)
        expect_cancellation(writable_waits[i].name, stick_in_wait, &writable_waits[i]);
    EXPECT(join_thread(start_thread(close_when_already_cancelled, NULL)) == PTHREAD_CANCELED);
    expect_later_calls_work();
}

SCENARIO(threads_can_be_cancelled_in_every_wrapper_of_a_pending_socket, "RETRY_DEADLINE=1h")
{
    cancel_in_every_wrapper(begin_connect(LOOPBACK, PORT));
}

SCENARIO(threads_can_be_cancelled_in_every_wrapper_of_a_slow_socket, "")
{
    silence(PORT);
    expect_cancellation("connect", back_off_in_connect, NULL);
    cancel_in_every_wrapper(begin_connect(LOOPBACK, PORT));
}

SCENARIO(threads_can_be_cancelled_in_every_wrapper_of_a_full_socket, "")
{
    static char data[4096];
    int ends[2];
    MUST(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends));
    while (send(ends[0], data, sizeof data, 0) > 0)
        continue;
    cancel_in_every_wrapper(ends[0]);
}
