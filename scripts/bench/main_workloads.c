/* The calls that have a target. */
#include "scripts/bench/fixtures.h"
#include "scripts/bench/mirror.h"
#include "tests/support/expect.h"

static void call_send(struct fixture *f)
{
    MUST(f->api->send(f->fd, f->bytes, SMALL_SIZE, 0));
}

static void call_write(struct fixture *f)
{
    MUST(f->api->write(f->fd, f->bytes, SMALL_SIZE));
}

static void call_read(struct fixture *f)
{
    MUST(f->api->read(f->fd, f->bytes, SMALL_SIZE));
}

static void call_close(struct fixture *f)
{
    MUST(f->api->close(f->slot->fd));
}

static void call_connect(struct fixture *f)
{
    MUST(f->api->connect(f->slot->fd, &f->address.any, f->address.size));
}

static void start_connect(struct fixture *f)
{
    EXPECT_ERRNO(f->api->connect(f->slot->fd, &f->address.any, f->address.size), EINPROGRESS);
}

static void finish_connect(struct fixture *f)
{
    int error;
    EXPECT(f->api->poll(&(struct pollfd){f->slot->fd, POLLOUT, 0}, 1, 1000) == 1);
    MUST(f->api->getsockopt(f->slot->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error}));
    EXPECT(error == 0);
}

static void call_getaddrinfo(struct fixture *f)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct addrinfo *answer;
    EXPECT(f->api->getaddrinfo("db", "5432", &hints, &answer) == 0);
    freeaddrinfo(answer);
}

static void poll_idle(struct fixture *f)
{
    EXPECT(f->api->poll(f->entries, f->entry_count, 0) == 0);
}

static void poll_ready(struct fixture *f)
{
    EXPECT(f->api->poll(f->entries, f->entry_count, 1000) == 1);
}

static void select_idle(struct fixture *f)
{
    fd_set reads = {0};
    FD_SET(f->fd, &reads);
    EXPECT(f->api->select(f->fd + 1, &reads, NULL, NULL, &(struct timeval){0}) == 0);
}

static void epoll_idle(struct fixture *f)
{
    struct epoll_event event;
    EXPECT(f->api->epoll_wait(f->epoll_fd, &event, 1, 0) == 0);
}

static void epoll_ready(struct fixture *f)
{
    struct epoll_event event;
    EXPECT(f->api->epoll_wait(f->epoll_fd, &event, 1, 1000) == 1);
}

static void call_epoll_ctl(struct fixture *f)
{
    MUST(f->api->epoll_ctl(f->epoll_fd, EPOLL_CTL_MOD, f->fd, &(struct epoll_event){EPOLLIN, {0}}));
}

const struct workload main_workloads[] = {
    {"send, UDP", "1.03", 32, open_udp_pair, {{call_send, TIMED}, {drain_peer, UNTIMED}}},
    {"write, TCP", "1.03", 32, open_tcp_pair, {{call_write, TIMED}, {drain_peer, UNTIMED}}},
    {"connect, blocking",
     "1.03",
     8,
     open_listener,
     {{new_socket, UNTIMED}, {call_connect, TIMED}, {hang_up, UNTIMED}}},
    {"connect, non-blocking",
     "1.03",
     8,
     open_listener,
     {{new_nonblocking_socket, UNTIMED},
      {start_connect, TIMED},
      {finish_connect, TIMED},
      {hang_up, UNTIMED}}},
    {"getaddrinfo", "1.03", 16, NULL, {{call_getaddrinfo, TIMED}}},
    {"write, /dev/null", "1.05", MAX_BATCH, open_null, {{call_write, TIMED}}},
    {"read, /dev/zero", "1.05", MAX_BATCH, open_zero, {{call_read, TIMED}}},
    {"close", "1.05", MAX_BATCH, open_null, {{new_duplicate, UNTIMED}, {call_close, TIMED}}},
    {"poll(0)", "1.05", MAX_BATCH, watch_idle, {{poll_idle, TIMED}}},
    {"select(0)", "1.05", MAX_BATCH, watch_idle, {{select_idle, TIMED}}},
    {"epoll_wait(0)", "1.05", MAX_BATCH, watch_idle, {{epoll_idle, TIMED}}},
    {"epoll_wait(1 s), one ready", "1.05", MAX_BATCH, watch_ready, {{epoll_ready, TIMED}}},
    {"epoll_ctl", "1.05", MAX_BATCH, watch_idle, {{call_epoll_ctl, TIMED}}},
    {0},
};

const struct workload in_flight_workloads[] = {
    {"connect, in flight on return",
     "1.03",
     8,
     open_mirror,
     {{new_nonblocking_socket, UNTIMED},
      {start_connect, TIMED},
      {reflect_packets, UNTIMED},
      {finish_connect, TIMED},
      {hang_up, UNTIMED}}},
    {0},
};

const struct workload pending_workloads[] = {
    {"poll(0)", "1.10", 1, watch_idle_crowd, {{poll_idle, TIMED}}},
    {"poll(1 s), one ready", "1.10", 1, watch_crowd_and_ready, {{poll_ready, TIMED}}},
    {"epoll_wait(0)", "1.10", MAX_BATCH, watch_idle_crowd, {{epoll_idle, TIMED}}},
    {"epoll_wait(1 s), one ready",
     "1.10",
     MAX_BATCH,
     watch_crowd_and_ready,
     {{epoll_ready, TIMED}}},
    {0},
};
