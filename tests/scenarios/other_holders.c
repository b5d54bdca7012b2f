/* What the library does to a socket is safe for everyone else who holds it. */
#include "tests/support/scenario.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/uio.h>

SCENARIO(close_leaves_the_error_for_an_earlier_duplicate, "RETRY_ATTEMPTS=1")
{
    int fd = socket_for(LOOPBACK, SOCK_STREAM | SOCK_NONBLOCK);
    int copy = MUST(dup(fd));
    EXPECT_ERRNO(connect_to(fd, LOOPBACK, PORT), EINPROGRESS);
    close(fd);
    EXPECT_EQ(await_outcome(copy), ECONNREFUSED);
}

SCENARIO(attempts_by_another_thread_keep_the_blocking_mode,
         "RETRY_DELAY=1ms RETRY_BACKOFF=fixed RETRY_RATE=unlimited RETRY_DEADLINE=1h")
{
    int fd = begin_connect(LOOPBACK, PORT);
    set_blocking(fd, true);
    start_idle_event_loop();
    for (long long start_ms = now_ms(); ms_since(start_ms) < 3000;)
        EXPECT_EQ(fcntl(fd, F_GETFL) & O_NONBLOCK, 0);
}

static void *receive_blocking(void *fd)
{
    char byte;
    /* So that the polling thread is first to the error. */
    MUST(syscall(SYS_sched_setscheduler, 0, SCHED_IDLE, &(struct sched_param){0}));
    EXPECT_ERRNO(recv(*(int *)fd, &byte, 1, 0), ECONNREFUSED);
    return NULL;
}

static void *poll_for_outcome(void *fd)
{
    poll_one(*(int *)fd, POLLOUT, PATIENCE_MS);
    return NULL;
}

enum {
    READERS = 20
};

SCENARIO(blocked_reader_gets_the_error_when_another_thread_polls, "RETRY_ATTEMPTS=3")
{
    int fds[READERS];
    pthread_t readers[READERS];
    pthread_t pollers[READERS];
    treat_first(READERS, PORT, "drop");
    for (int i = 0; i < READERS; i++) {
        fds[i] = begin_connect(LOOPBACK, PORT);
        set_blocking(fds[i], true);
        readers[i] = start_thread(receive_blocking, &fds[i]);
        pollers[i] = start_thread(poll_for_outcome, &fds[i]);
    }
    for (int i = 0; i < READERS; i++) {
        join_thread(readers[i]);
        join_thread(pollers[i]);
    }
}

SCENARIO(transparent_socket_sends_nothing_to_its_borrowed_address, "RETRY_ATTEMPTS=3")
{
    require_parking();
    add_link();
    add_rule("output", "ip daddr " FAR_IP " tcp dport 0 counter");
    int fd = socket_for(LOOPBACK, SOCK_STREAM | SOCK_NONBLOCK);
    set_option(fd, IPPROTO_IP, IP_TRANSPARENT, 1);
    bind_to(fd, FAR_IP, 0);
    EXPECT_ERRNO(connect_to(fd, "10.8.0.1", PORT), EINPROGRESS);
    EXPECT_EQ(await_outcome(fd), ENETUNREACH);
    EXPECT_EQ(packets_counted("output"), 0);
}

SCENARIO(redirected_dead_end_is_no_connection, "RETRY_ATTEMPTS=2")
{
    int proxy = listen_on(LOOPBACK, OTHER_PORT);
    must_run("nft 'add table ip proxy; add chain ip proxy out { type nat hook output priority 0; };"
             "add rule ip proxy out ip protocol tcp redirect to :7001'");
    for (int i = 0; i < 3; i++) {
        int fd = begin_connect("10.9.0.3", PORT);
        EXPECT(poll_one(fd, POLLOUT, PATIENCE_MS) & POLLERR);
        EXPECT_EQ(socket_error(fd), ENETUNREACH);
    }
    /* It takes one handshake to find out that the dead end answers. */
    EXPECT_EQ(accept_all(proxy), 1);
}

SCENARIO(failed_exec_counts_an_abandoned_connect_once, "")
{
    silence(PORT);
    close(begin_connect(LOOPBACK, PORT));
    for (int i = 0; i < 3; i++)
        EXPECT_ERRNO(execv("missing", (char *[]){"missing", NULL}), ENOENT);
}

AFTERWARDS(failed_exec_counts_an_abandoned_connect_once)
{
    EXPECT_ROW("connect", DESTINATION, "calls=1 abandoned=1");
}

SCENARIO(connect_on_a_number_that_was_closed_unseen_is_counted, "")
{
    listen_on(LOOPBACK, PORT);
    MUST(syscall(SYS_close, begin_connect(LOOPBACK, PORT)));
    MUST(dial(LOOPBACK, PORT));
}

AFTERWARDS(connect_on_a_number_that_was_closed_unseen_is_counted)
{
    EXPECT_ROW("connect", DESTINATION, "calls=2 succeeded=2");
}

SCENARIO(empty_writev_proves_no_connection, "")
{
    require_parking();
    treat_first(1, PORT, "drop");
    start_late_server(100);
    int fd = begin_connect(LOOPBACK, PORT);
    EXPECT_EQ(writev(fd, &(struct iovec){"", 0}, 1), 0);
    await_connection(fd, PORT);
}
