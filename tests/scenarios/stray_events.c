/* Events that the library hides, or cannot trace, never cost the program a true answer. */
#include "tests/support/scenario.h"

#include <fcntl.h>
#include <sys/eventfd.h>

#define HASTY "RETRY_DELAY=1ms RETRY_BACKOFF=fixed RETRY_RATE=unlimited RETRY_DEADLINE=1h"

/* Tokio's shape: its waker is added through the epoll descriptor, its sockets through a copy. */
static int epoll_with_waker(void)
{
    int epoll = new_epoll();
    MUST(epoll_ctl(epoll, EPOLL_CTL_ADD, MUST(eventfd(0, 0)),
                   &(struct epoll_event){EPOLLIN | EPOLLET, {.u64 = 0}}));
    return epoll;
}

SCENARIO(socket_added_through_a_copy_of_the_epoll_is_retried, "")
{
    require_parking();
    int epoll = epoll_with_waker();
    int copy = MUST(fcntl(epoll, F_DUPFD_CLOEXEC, 3));
    treat_first(1, PORT, "drop");
    start_late_server(100);
    int fd = begin_connect(LOOPBACK, PORT);
    watch(copy, EPOLL_CTL_ADD, fd, EPOLLOUT | EPOLLET);
    EXPECT_EQ(next_events(epoll, PATIENCE_MS), EPOLLOUT);
}

SCENARIO(copy_of_the_epoll_gives_no_false_event, "")
{
    int epoll = epoll_with_waker();
    int fd = begin_connect(LOOPBACK, PORT);
    watch(MUST(dup(epoll)), EPOLL_CTL_ADD, fd, EPOLLOUT | EPOLLET);
    start_idle_event_loop();
    if (next_events(epoll, 3000) != 0)
        EXPECT(socket_error(fd) != 0);
}

SCENARIO(failure_seen_by_an_unseen_wait_outlasts_another_wait, "RETRY_DEADLINE=1h")
{
    int fd = begin_connect(LOOPBACK, PORT);
    EXPECT(unseen_poll(fd, PATIENCE_MS) & POLLERR);
    MUST(poll(NULL, 0, 0));
    EXPECT_EQ(socket_error(fd), ECONNREFUSED);
}

SCENARIO(unseen_wait_is_not_fooled_by_another_threads_attempts, HASTY)
{
    int fd = begin_connect(LOOPBACK, PORT);
    start_idle_event_loop();
    if (unseen_poll(fd, 3000) != 0)
        EXPECT(socket_error(fd) != 0);
}

static struct {
    int epoll;
    int fd;
    pthread_mutex_t mutex;
    atomic_int false_successes;
} pool = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static void *serve_pool(void *unused)
{
    for (struct epoll_event event; epoll_wait(pool.epoll, &event, 1, -1) == 1;) {
        pthread_mutex_lock(&pool.mutex);
        if ((event.events & EPOLLERR) && event.data.fd == pool.fd)
            pool.false_successes += socket_error(pool.fd) == 0;
        pthread_mutex_unlock(&pool.mutex);
    }
    return unused;
}

SCENARIO(pool_on_one_epoll_sees_no_false_success, "")
{
    pool.epoll = new_epoll();
    EXPECT_EQ(next_events(pool.epoll, 0), 0);
    start_thread(serve_pool, NULL);
    for (int i = 0; i < 300; i++) {
        int fd = socket_for(LOOPBACK, SOCK_STREAM | SOCK_NONBLOCK);
        MUST(epoll_ctl(pool.epoll, EPOLL_CTL_ADD, fd,
                       &(struct epoll_event){EPOLLOUT | EPOLLET, {.fd = fd}}));
        await_sleeping_threads();
        pthread_mutex_lock(&pool.mutex);
        pool.fd = fd;
        EXPECT_ERRNO(connect_to(fd, LOOPBACK, PORT), EINPROGRESS);
        pthread_mutex_unlock(&pool.mutex);
        await_sleeping_threads();
        close(fd);
    }
    EXPECT_EQ(pool.false_successes, 0);
}

SCENARIO(hang_up_of_a_descriptor_with_the_same_data_is_kept, "RETRY_DEADLINE=1h")
{
    int pair[2];
    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    treat_first(1, PORT, "drop");
    int fd = begin_connect(LOOPBACK, PORT);
    int epoll = epoll_watching(pair[0], EPOLLIN | EPOLLET);
    watch(epoll, EPOLL_CTL_ADD, fd, EPOLLOUT | EPOLLET);
    close(pair[1]);
    await_refusal();
    EXPECT(next_events(epoll, 1000) & EPOLLIN);
}

SCENARIO(data_that_equals_a_descriptor_proves_no_connection, "")
{
    require_parking();
    treat_first(1, PORT, "drop");
    start_late_server(100);
    int fd = begin_connect(LOOPBACK, PORT);
    int epoll = new_epoll();
    struct epoll_event event = {EPOLLIN, {.u64 = (uint64_t)fd}};
    MUST(epoll_ctl(epoll, EPOLL_CTL_ADD, MUST(eventfd(1, 0)), &event));
    EXPECT_EQ(epoll_wait(epoll, &event, 1, 0), 1);
    await_connection(fd, PORT);
}

SCENARIO(unseen_waits_stop_paying_for_the_backstop, "")
{
    for (int i = 0; i < 3; i++) {
        int fd = begin_connect(LOOPBACK, PORT);
        EXPECT(unseen_poll(fd, PATIENCE_MS) & POLLERR);
        EXPECT(socket_error(fd) != 0);
        close(fd);
    }
    EXPECT(unseen_poll(begin_connect(LOOPBACK, PORT), 0) & POLLERR);
}
