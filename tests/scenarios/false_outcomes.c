/* Whoever asks, SO_ERROR is 0 after an event only on a socket that is established. */
#include "tests/support/every_wrapper.h"
#include "tests/support/scenario.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

/* The ICMP error arrives while connect still owns the socket, so it does not end the handshake. */
static void reject_by_icmp(void)
{
    require_parking();
    add_rule("output", "tcp dport 7000 reject");
}

static void expect_real_error_in_every_wait(void)
{
    reject_by_icmp();
    for (int i = 0; i < WRITABLE_WAIT_COUNT; i++) {
        in_case(writable_waits[i].name);
        int fd = begin_connect(LOOPBACK, PORT);
        EXPECT_EQ(writable_waits[i].wait(fd, PATIENCE_MS), 1);
        EXPECT_EQ(socket_error(fd), ECONNREFUSED);
        close(fd);
    }
}

SCENARIO(icmp_reject_is_a_failure_without_retries, "RETRY_ATTEMPTS=1")
{
    expect_real_error_in_every_wait();
}

SCENARIO(icmp_reject_is_retried_and_then_reported, "RETRY_ATTEMPTS=3 RETRY_BREAKER=off")
{
    expect_real_error_in_every_wait();
    EXPECT_ERRNO(dial(LOOPBACK, PORT), ECONNREFUSED);
}

AFTERWARDS(icmp_reject_is_retried_and_then_reported)
{
    EXPECT_ROW("connect", DESTINATION, "calls=8 attempts=24 failed=8 last_error=ECONNREFUSED");
}

SCENARIO(connection_after_icmp_rejects_shows_no_error, "")
{
    require_parking();
    listen_on(LOOPBACK, PORT);
    add_rule("output", "tcp dport 7000 tcp flags syn numgen inc mod 5 < 4 reject");
    int polled = begin_connect(LOOPBACK, PORT);
    await_connection(polled, PORT);
    EXPECT_EQ(unseen_poll(polled, 0), POLLOUT);
    EXPECT_EQ(unseen_poll(MUST(dial(LOOPBACK, PORT)), 0), POLLOUT);
}

static void ask_for_sigio(int fd)
{
    catch_signal(SIGIO, SA_RESTART);
    MUST(fcntl(fd, F_SETOWN, getpid()));
    MUST(fcntl(fd, F_SETFL, O_NONBLOCK | O_ASYNC));
}

SCENARIO(socket_that_signals_gets_its_first_error, "RETRY_DEADLINE=1h")
{
    int fd = socket_for(LOOPBACK, SOCK_STREAM);
    ask_for_sigio(fd);
    EXPECT_ERRNO(connect_to(fd, LOOPBACK, PORT), EINPROGRESS);
    AWAIT(signals_caught > 0);
    EXPECT_EQ(socket_error(fd), ECONNREFUSED);
}

SCENARIO(socket_that_begins_to_signal_gets_its_last_error, "RETRY_DEADLINE=1h")
{
    int fd = begin_connect(LOOPBACK, PORT);
    ask_for_sigio(fd);
    while (signals_caught == 0)
        poll(NULL, 0, 10);
    EXPECT_EQ(socket_error(fd), ECONNREFUSED);
}

SCENARIO(socket_that_a_child_has_held_signals_with_sigio, "RETRY_RULES=to=" DESTINATION)
{
    int listener = listen_on(LOOPBACK, PORT);
    int fd = MUST(dial(LOOPBACK, PORT));
    start_command("exec sleep 20");
    ask_for_sigio(fd);
    MUST(write(MUST(accept(listener, NULL, NULL)), "x", 1));
    AWAIT(signals_caught > 0);
}

SCENARIO(watched_connection_that_is_closed_unseen_has_succeeded, "RETRY_RULES=to=" DESTINATION)
{
    listen_on(LOOPBACK, PORT);
    MUST(syscall(SYS_close, MUST(dial(LOOPBACK, PORT))));
}

AFTERWARDS(watched_connection_that_is_closed_unseen_has_succeeded)
{
    EXPECT_ROW("connect", DESTINATION, "calls=1 succeeded=1 abandoned=0");
}

/* What a process without the library does. It spins, so that no event is too brief for it. */
static int watch_unseen(int fd)
{
    int error = 0;
    AWAIT(unseen_poll(fd, 0) != 0 || unseen_poll(fd, 100) != 0);
    MUST(syscall(SYS_getsockopt, fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error}));
    return error;
}

#define EAGER "RETRY_DEADLINE=1h RETRY_DELAY=1ms RETRY_BACKOFF=fixed RETRY_RATE=unlimited"

SCENARIO(socket_sent_to_another_process_gets_the_real_error, EAGER)
{
    int pair[2];
    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    int fd = begin_connect(LOOPBACK, PORT);
    union {
        char bytes[CMSG_SPACE(sizeof fd)];
        struct cmsghdr header;
    } control = {.header = {.cmsg_len = CMSG_LEN(sizeof fd),
                            .cmsg_level = SOL_SOCKET,
                            .cmsg_type = SCM_RIGHTS}};
    struct msghdr message = {.msg_iov = &(struct iovec){(char[1]){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
    MUST(sendmsg(pair[0], &message, 0));
    MUST(recvmsg(pair[1], &message, 0));
    memcpy(&fd, CMSG_DATA(&control.header), sizeof fd);
    start_idle_event_loop();
    EXPECT_EQ(watch_unseen(fd), ECONNREFUSED);
}

SCENARIO(socket_that_a_living_child_holds_ends_with_an_error, EAGER)
{
    int fd = begin_connect(LOOPBACK, PORT);
    start_command("exec sleep 20");
    start_idle_event_loop();
    EXPECT(watch_unseen(fd) != 0);
}

SCENARIO(socket_that_a_child_held_for_a_moment_is_still_retried, EAGER)
{
    int fd = begin_connect(LOOPBACK, PORT);
    must_run("true");
    pid_t child = MUST(fork());
    if (child == 0) {
        unsetenv("LD_PRELOAD");
        execlp("true", "true", NULL);
    }
    expect_child_succeeds(child);
    EXPECT_EQ(poll_one(fd, POLLOUT, 50), 0);
    listen_on(LOOPBACK, PORT);
    await_connection(fd, PORT);
}

SCENARIO(own_timeout_of_a_connect_gets_the_refusal, "RETRY_DEADLINE=1h RETRY_BREAKER=off")
{
    int fd = begin_connect(LOOPBACK, PORT);
    long long start_ms = now_ms();
    EXPECT(poll_one(fd, POLLOUT, 500) & POLLERR);
    EXPECT_BETWEEN(ms_since(start_ms), 500, PATIENCE_MS);
    EXPECT_EQ(socket_error(fd), ECONNREFUSED);

    fd = begin_connect(LOOPBACK, PORT);
    struct pollfd with_waker[] = {{fd, POLLOUT, 0}, {MUST(eventfd(0, 0)), POLLIN, 0}};
    EXPECT_EQ(poll(with_waker, 2, 500), 0);
    EXPECT_EQ(ppoll(with_waker, 2, &(struct timespec){.tv_nsec = 500000000}, NULL), 1);
    EXPECT_EQ(socket_error(fd), ECONNREFUSED);

    fd = begin_connect(LOOPBACK, PORT);
    fd_set writes;
    FD_ZERO(&writes);
    FD_SET(fd, &writes);
    EXPECT_EQ(select(fd + 1, NULL, &writes, NULL, &(struct timeval){.tv_usec = 500000}), 1);
    EXPECT_EQ(socket_error(fd), ECONNREFUSED);

    fd = socket_for(LOOPBACK, SOCK_STREAM);
    set_timeout(fd, SO_SNDTIMEO, 500);
    EXPECT_ERRNO(connect_to(fd, LOOPBACK, PORT), ECONNREFUSED);
}

SCENARIO(other_timeouts_leave_the_retries_alone, "RETRY_DEADLINE=1h RETRY_RULES=to=127.0.0.2")
{
    int pair[2];
    MUST(pipe(pair));
    int fd = begin_connect(LOOPBACK, PORT);
    EXPECT_EQ(poll_one(fd, POLLOUT, 300), 0);
    EXPECT_EQ(poll((struct pollfd[]){{fd, POLLOUT, 0}, {pair[0], POLLIN, 0}}, 2, 500), 0);
    EXPECT_EQ(poll_one(begin_connect("127.0.0.2", OTHER_PORT), POLLOUT, 500), 0);
}
