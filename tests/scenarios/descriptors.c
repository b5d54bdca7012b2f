/* The retry belongs to the socket: it follows a dup, ends with a close, and stays out of a child.
 */
#include "tests/support/scenario.h"

#include <fcntl.h>
#include <sys/syscall.h>

#define BRISK "RETRY_DELAY=10ms RETRY_BACKOFF=fixed"

/* Waits through several retries' worth of time. */
static void expect_no_arrival(void)
{
    EXPECT_EQ(poll_one(listen_on(LOOPBACK, PORT), POLLIN, 150), 0);
}

SCENARIO(close_ends_the_retries, BRISK)
{
    close(begin_connect(LOOPBACK, PORT));
    expect_no_arrival();
}

AFTERWARDS(close_ends_the_retries)
{
    EXPECT_ROW("connect", DESTINATION, "calls=1 attempts=1 abandoned=1");
}

SCENARIO(shutdown_ends_the_retries, BRISK)
{
    int fd = begin_connect(LOOPBACK, PORT);
    MUST(shutdown(fd, SHUT_RDWR));
    expect_no_arrival();
    EXPECT(poll_one(fd, POLLOUT, 0) & POLLHUP);
}

SCENARIO(own_disconnect_ends_the_retries, BRISK)
{
    int fd = begin_connect(LOOPBACK, PORT);
    MUST(connect(fd, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr)));
    expect_no_arrival();

    listen_on(LOOPBACK, OTHER_PORT);
    EXPECT_ERRNO(connect_to(fd, LOOPBACK, OTHER_PORT), EINPROGRESS);
    await_connection(fd, OTHER_PORT);
}

static void expect_copy_connects(int original, int copy)
{
    close(original);
    EXPECT_EQ(poll_one(copy, POLLOUT, 30), 0);
    int listener = listen_on(LOOPBACK, PORT);
    await_connection(copy, PORT);
    EXPECT_EQ(accept_all(listener), 1);
    close(listener);
}

SCENARIO(retries_follow_a_duplicate, "")
{
    int fd = begin_connect(LOOPBACK, PORT);
    in_case("dup");
    expect_copy_connects(fd, MUST(dup(fd)));
    fd = begin_connect(LOOPBACK, PORT);
    in_case("dup2");
    expect_copy_connects(fd, MUST(dup2(fd, 100)));
    fd = begin_connect(LOOPBACK, PORT);
    in_case("dup3");
    expect_copy_connects(fd, MUST(dup3(fd, 101, O_CLOEXEC)));
    fd = begin_connect(LOOPBACK, PORT);
    in_case("F_DUPFD");
    expect_copy_connects(fd, MUST(fcntl(fd, F_DUPFD_CLOEXEC, 200)));
}

AFTERWARDS(retries_follow_a_duplicate)
{
    EXPECT_ROW("connect", DESTINATION, "calls=4 recovered=4");
}

SCENARIO(closing_a_duplicate_leaves_the_retries, "")
{
    int fd = begin_connect(LOOPBACK, PORT);
    expect_copy_connects(MUST(dup(fd)), fd);
}

SCENARIO(number_reused_after_an_unseen_close_is_untouched, BRISK)
{
    int fd = begin_connect(LOOPBACK, PORT);
    MUST(syscall(SYS_close, fd));
    EXPECT_EQ(socket_for(LOOPBACK, SOCK_STREAM), fd);
    expect_no_arrival();
    EXPECT_EQ(local_port(fd), 0);
    EXPECT_EQ(socket_error(fd), 0);
    EXPECT_EQ(get_option(fd, IPPROTO_IP, IP_MINTTL), 0);
}

SCENARIO(connection_accepted_onto_a_vanished_number_is_untouched, BRISK)
{
    int listener = listen_on(LOOPBACK, OTHER_PORT);
    int client = MUST(dial(LOOPBACK, OTHER_PORT));
    int fd = begin_connect(LOOPBACK, PORT);
    MUST(syscall(SYS_close_range, fd, fd, 0));
    EXPECT_EQ(accept_one(listener), fd);
    expect_no_arrival();
    MUST(write(fd, GREETING, strlen(GREETING)));
    expect_greeting(client);
}

SCENARIO(child_leaves_an_inherited_socket_alone, BRISK)
{
    int fd = begin_connect(LOOPBACK, PORT);
    atomic_bool *connected = shared_memory(sizeof *connected);
    pid_t child = MUST(fork());
    if (child == 0) {
        AWAIT(*connected);
        poll(NULL, 0, 100);
        close(fd);
        _exit(0);
    }
    int listener = listen_on(LOOPBACK, PORT);
    await_connection(fd, PORT);
    *connected = true;
    expect_child_succeeds(child);
    MUST(write(accept_one(listener), GREETING, strlen(GREETING)));
    expect_greeting(fd);
    EXPECT_EQ(accept_all(listener), 0);
}

AFTERWARDS(child_leaves_an_inherited_socket_alone)
{
    EXPECT_ROW("connect", DESTINATION, "calls=1 recovered=1");
}

SCENARIO(child_handed_a_pending_socket_is_not_left_hanging, "RETRY_DEADLINE=1h")
{
    int fd = begin_connect(LOOPBACK, PORT);
    pid_t child = MUST(fork());
    if (child == 0) {
        EXPECT(await_outcome(fd) != 0);
        _exit(0);
    }
    close(fd);
    expect_child_succeeds(child);
}

static int count_descriptors(void)
{
    int count = 0;
    for (int fd = 0; fd < 256; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

SCENARIO(library_keeps_no_descriptor, "RETRY_LOG=log RETRY_LOG_LEVEL=debug")
{
    int before = count_descriptors();
    int fd = begin_connect(LOOPBACK, PORT);
    EXPECT_EQ(poll_one(fd, POLLOUT, 50), 0);
    EXPECT_EQ(count_descriptors(), before + 1);
}

SCENARIO(highest_descriptor_is_retried, "")
{
    listen_after_refusals(3, PORT);
    int fd = MUST(
        dup2(socket_for(LOOPBACK, SOCK_STREAM | SOCK_NONBLOCK), require_descriptors(1024) - 1));
    EXPECT_ERRNO(connect_to(fd, LOOPBACK, PORT), EINPROGRESS);
    await_connection(fd, PORT);
}

enum {
    CROWD = 3000
};

static int take_connections(int epoll)
{
    struct epoll_event events[64];
    int ready = epoll_wait(epoll, events, COUNT_OF(events), PATIENCE_MS);
    EXPECT(ready > 0);
    for (int i = 0; i < ready; i++) {
        EXPECT_EQ(events[i].events, EPOLLOUT);
        EXPECT_EQ(peer_port(events[i].data.fd), PORT);
    }
    return ready;
}

SCENARIO(thousands_of_pending_sockets_each_connect_once, "RETRY_DEADLINE=1m")
{
    require_descriptors(CROWD + 100);
    int epoll = new_epoll();
    for (int i = 0; i < CROWD; i++) {
        int fd = begin_connect(LOOPBACK, PORT);
        MUST(epoll_ctl(epoll, EPOLL_CTL_ADD, fd,
                       &(struct epoll_event){EPOLLOUT | EPOLLONESHOT, {.fd = fd}}));
    }
    EXPECT_EQ(next_events(epoll, 300), 0);
    int listener = listen_on(LOOPBACK, PORT);
    for (int connected = 0; connected < CROWD;)
        connected += take_connections(epoll);
    EXPECT_EQ(accept_all(listener), CROWD);
}

AFTERWARDS(thousands_of_pending_sockets_each_connect_once)
{
    EXPECT_ROW("connect", DESTINATION, "calls=3000 recovered=3000");
    EXPECT_BETWEEN(count_occurrences(scenario_stderr(), "\n"), 1, 30);
}
