/* A registration holds through the retries, whatever its mode, its timing and its thread. */
#include "tests/support/scenario.h"

#include <sys/eventfd.h>
#include <sys/syscall.h>

/* Over loopback a refusal beats connect's return. A slow link brings it to the wait instead. */
static void slow_down_loopback(void)
{
    require_parking();
    must_run("tc qdisc add dev lo root tbf rate 32kbit burst 100 limit 100000");
}

static void expect_one_event(int epoll, int fd, uint32_t mode)
{
    EXPECT_EQ(next_events(epoll, PATIENCE_MS), EPOLLOUT);
    EXPECT_EQ(peer_port(fd), PORT);
    EXPECT_EQ(socket_error(fd), 0);
    EXPECT_EQ(next_events(epoll, 20), mode ? 0 : EPOLLOUT);
}

static void register_after(uint32_t mode)
{
    int fd = begin_connect(LOOPBACK, PORT);
    expect_one_event(epoll_watching(fd, EPOLLOUT | mode), fd, mode);
}

static void register_before(uint32_t mode)
{
    int fd = socket_for(LOOPBACK, SOCK_STREAM | SOCK_NONBLOCK);
    int epoll = epoll_watching(fd, EPOLLOUT | mode);
    EXPECT_ERRNO(connect_to(fd, LOOPBACK, PORT), EINPROGRESS);
    expect_one_event(epoll, fd, mode);
}

static void refuse_slowly(uint32_t mode)
{
    slow_down_loopback();
    register_after(mode);
}

struct waiter {
    int epoll;
    int fd;
    uint32_t mode;
};

static void *wait_for_event(void *argument)
{
    const struct waiter *waiter = argument;
    expect_one_event(waiter->epoll, waiter->fd, waiter->mode);
    return NULL;
}

static void wait_in_new_thread(uint32_t mode)
{
    int fd = begin_connect(LOOPBACK, PORT);
    struct waiter waiter = {epoll_watching(fd, EPOLLOUT | mode), fd, mode};
    join_thread(start_thread(wait_for_event, &waiter));
}

static void wait_in_blocked_thread(uint32_t mode)
{
    struct waiter waiter = {new_epoll(), socket_for(LOOPBACK, SOCK_STREAM | SOCK_NONBLOCK), mode};
    pthread_t thread = start_thread(wait_for_event, &waiter);
    await_sleeping_threads();
    EXPECT_ERRNO(connect_to(waiter.fd, LOOPBACK, PORT), EINPROGRESS);
    watch(waiter.epoll, EPOLL_CTL_ADD, waiter.fd, EPOLLOUT | mode);
    join_thread(thread);
}

#define EPOLL_SCENARIO(id, way, mode)                                         \
    SCENARIO(id, "")                                                          \
    {                                                                         \
        int listener = listen_after_refusals(3, PORT);                        \
        way(mode);                                                            \
        accept_one(listener);                                                 \
        EXPECT_EQ(accept_all(listener), 0);                                   \
    }                                                                         \
    AFTERWARDS(id)                                                            \
    {                                                                         \
        EXPECT_ROW("connect", DESTINATION,                                    \
                   "calls=1 attempts=4 recovered=1 last_error=ECONNREFUSED"); \
    }

#define IN_EACH_MODE(way)                              \
    EPOLL_SCENARIO(level_triggered_##way, way, 0)      \
    EPOLL_SCENARIO(edge_triggered_##way, way, EPOLLET) \
    EPOLL_SCENARIO(one_shot_##way, way, EPOLLONESHOT)

IN_EACH_MODE(register_after)
IN_EACH_MODE(register_before)
IN_EACH_MODE(refuse_slowly)
IN_EACH_MODE(wait_in_new_thread)
IN_EACH_MODE(wait_in_blocked_thread)

/* As libuv registers: through io_uring, with the descriptor as the data. */
static void register_unseen(uint32_t mode)
{
    slow_down_loopback();
    int epoll = epoll_watching(MUST(eventfd(0, 0)), EPOLLIN);
    int fd = begin_connect(LOOPBACK, PORT);
    struct epoll_event event = {EPOLLOUT | mode, {.fd = fd}};
    MUST(syscall(SYS_epoll_ctl, epoll, EPOLL_CTL_ADD, fd, &event));
    EXPECT_EQ(epoll_wait(epoll, &event, 1, PATIENCE_MS), 1);
    EXPECT_EQ(event.events, EPOLLOUT);
    EXPECT_EQ(peer_port(event.data.fd), PORT);
}

IN_EACH_MODE(register_unseen)

static void fill_set_unseen(uint32_t mode)
{
    slow_down_loopback();
    int epoll = new_epoll();
    int fd = begin_connect(LOOPBACK, PORT);
    struct epoll_event event = {EPOLLOUT | mode, {.u64 = TAG}};
    MUST(syscall(SYS_epoll_ctl, epoll, EPOLL_CTL_ADD, fd, &event));
    expect_one_event(epoll, fd, mode);
}

IN_EACH_MODE(fill_set_unseen)

SCENARIO(event_that_cannot_be_traced_gets_the_real_error, "RETRY_DEADLINE=300ms")
{
    slow_down_loopback();
    int epoll = epoll_watching(MUST(eventfd(0, 0)), EPOLLIN);
    int fd = begin_connect(LOOPBACK, PORT);
    struct epoll_event event = {EPOLLOUT | EPOLLET, {.u64 = TAG}};
    MUST(syscall(SYS_epoll_ctl, epoll, EPOLL_CTL_ADD, fd, &event));
    EXPECT(next_events(epoll, PATIENCE_MS) & EPOLLERR);
    EXPECT_EQ(socket_error(fd), ECONNREFUSED);
}

SCENARIO(edge_triggered_failure_arrives_once, "RETRY_ATTEMPTS=3")
{
    int fd = begin_connect(LOOPBACK, PORT);
    int epoll = epoll_watching(fd, EPOLLOUT | EPOLLET);
    EXPECT_EQ(next_events(epoll, PATIENCE_MS), EPOLLOUT | EPOLLERR | EPOLLHUP);
    EXPECT_EQ(socket_error(fd), ECONNREFUSED);
    EXPECT_EQ(next_events(epoll, 20), 0);
}

SCENARIO(changed_registration_is_honoured, "")
{
    slow_down_loopback();
    int listener = listen_after_refusals(4, PORT);
    int fd = begin_connect(LOOPBACK, PORT);
    int epoll = epoll_watching(fd, EPOLLOUT | EPOLLONESHOT);
    watch(epoll, EPOLL_CTL_MOD, fd, EPOLLIN | EPOLLONESHOT);
    while (poll_one(listener, POLLIN, 0) == 0)
        EXPECT_EQ(next_events(epoll, 20), 0);
    EXPECT_EQ(next_events(epoll, 20), 0);
    MUST(send(accept_one(listener), "x", 1, 0));
    EXPECT_EQ(next_events(epoll, PATIENCE_MS), EPOLLIN);
}

SCENARIO(removed_registration_stays_removed, "RETRY_ATTEMPTS=3")
{
    int fd = begin_connect(LOOPBACK, PORT);
    int epoll = epoll_watching(fd, EPOLLOUT | EPOLLONESHOT);
    watch(epoll, EPOLL_CTL_DEL, fd, 0);
    EXPECT_EQ(await_outcome(fd), ECONNREFUSED);
    EXPECT_EQ(next_events(epoll, 20), 0);
}

SCENARIO(nested_epoll_sees_only_the_outcome, "")
{
    listen_after_refusals(3, PORT);
    int fd = begin_connect(LOOPBACK, PORT);
    int epoll = epoll_watching(fd, EPOLLOUT);
    EXPECT_EQ(poll_one(epoll, POLLIN, PATIENCE_MS), POLLIN);
    EXPECT_EQ(next_events(epoll, 0), EPOLLOUT);
    EXPECT_EQ(peer_port(fd), PORT);
}

static void *poll_for_connection(void *fd)
{
    await_connection(*(int *)fd, PORT);
    return NULL;
}

/* Each disconnect between attempts can wake the other waiters with ERR or HUP. */
SCENARIO(threads_sharing_a_socket_see_no_false_event,
         "RETRY_DELAY=1ms RETRY_BACKOFF=fixed RETRY_RATE=unlimited")
{
    int listener = listen_after_refusals(300, PORT);
    int fd = begin_connect(LOOPBACK, PORT);
    struct waiter waiters[] = {{epoll_watching(fd, EPOLLOUT), fd, 0},
                               {epoll_watching(fd, EPOLLOUT | EPOLLONESHOT), fd, EPOLLONESHOT}};
    pthread_t threads[] = {
        start_thread(wait_for_event, &waiters[0]),
        start_thread(wait_for_event, &waiters[1]),
        start_thread(poll_for_connection, &fd),
        start_thread(poll_for_connection, &fd),
    };
    for (int i = 0; i < COUNT_OF(threads); i++)
        join_thread(threads[i]);
    EXPECT_EQ(accept_all(listener), 1);
}

AFTERWARDS(threads_sharing_a_socket_see_no_false_event)
{
    EXPECT_ROW("connect", DESTINATION, "calls=1 attempts=301 recovered=1");
}

/* Left to the backstop, each round would take a second or more. */
SCENARIO(blocked_thread_does_not_wait_for_the_backstop, "RETRY_RATE=unlimited")
{
    enum {
        ROUNDS = 10
    };
    listen_on(LOOPBACK, PORT);
    add_rule("input", "tcp dport 7000 tcp flags syn numgen inc mod 3 < 2 reject with tcp reset");
    long long start_ms = now_ms();
    for (int round = 0; round < ROUNDS; round++)
        wait_in_blocked_thread(0);
    EXPECT_BETWEEN(ms_since(start_ms), 0, ROUNDS * 900L);
}

SCENARIO(loop_that_never_sleeps_still_retries, "")
{
    int listener = listen_after_refusals(3, PORT);
    int busy = epoll_watching(MUST(eventfd(1, 0)), EPOLLIN);
    int fd = begin_connect(LOOPBACK, PORT);
    for (long long start_ms = now_ms(); peer_port(fd) < 0 && ms_since(start_ms) < PATIENCE_MS;)
        EXPECT_EQ(next_events(busy, 1000), EPOLLIN);
    EXPECT_EQ(peer_port(fd), PORT);
    EXPECT_EQ(accept_all(listener), 1);
}
