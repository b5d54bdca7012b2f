/* The calls that have a target. */
#include "scripts/bench/fixtures.h"
#include "scripts/bench/mirror.h"
#include "tests/support/expect.h"

#include <string.h>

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

static void call_dup(struct fixture *f)
{
    f->slot->fd = MUST(f->api->dup(f->fd));
}

static void call_fcntl(struct fixture *f)
{
    MUST(f->api->fcntl(f->fd, F_GETFL));
}

static void call_accept(struct fixture *f)
{
    f->slot->accepted = MUST(f->api->accept(f->peer, NULL, NULL));
}

static void close_both_ends(struct fixture *f)
{
    close_with_reset(f->slot->fd);
    MUST(close(f->slot->accepted));
}

/* Two addresses in turn, which might stand in for each other. servers.sh starts the servers. */
static void exchange(struct fixture *f, const char *request)
{
    struct sockaddr_in server = {AF_INET, htons(PORT), {0}, {0}};
    server.sin_addr.s_addr = htonl(INADDR_LOOPBACK + (f->slot - f->slots) % 2);
    int fd = MUST(f->api->socket(AF_INET, SOCK_STREAM, 0));
    MUST(f->api->connect(fd, (struct sockaddr *)&server, sizeof server));
    MUST(f->api->write(fd, request, strlen(request)));
    EXPECT(f->api->read(fd, f->bytes, sizeof f->bytes) > 0);
    MUST(f->api->close(fd));
}

static void ask_redis(struct fixture *f)
{
    exchange(f, "*2\r\n$3\r\nGET\r\n$3\r\nkey\r\n");
}

static void ask_http(struct fixture *f)
{
    exchange(f, "GET / HTTP/1.1\r\nHost: test\r\n\r\n");
}

const struct workload main_workloads[] = {
    {"send, UDP", "1.02", 32, open_udp_pair, {{call_send, TIMED}, {drain_peer, UNTIMED}}},
    {"write, TCP", "1.02", 32, open_tcp_pair, {{call_write, TIMED}, {drain_peer, UNTIMED}}},
    {"connect, blocking",
     "1.02",
     8,
     open_listener,
     {{new_socket, UNTIMED}, {call_connect, TIMED}, {hang_up, UNTIMED}}},
    {"connect, non-blocking",
     "1.02",
     8,
     open_listener,
     {{new_nonblocking_socket, UNTIMED},
      {start_connect, TIMED},
      {finish_connect, TIMED},
      {hang_up, UNTIMED}}},
    {"getaddrinfo", "1.02", 16, NULL, {{call_getaddrinfo, TIMED}}},
    {"write, /dev/null", "1.02", MAX_BATCH, open_null, {{call_write, TIMED}}},
    {"read, /dev/zero", "1.02", MAX_BATCH, open_zero, {{call_read, TIMED}}},
    {"close", "1.02", MAX_BATCH, open_null, {{new_duplicate, UNTIMED}, {call_close, TIMED}}},
    {"poll(0)", "1.02", MAX_BATCH, watch_idle, {{poll_idle, TIMED}}},
    {"select(0)", "1.02", MAX_BATCH, watch_idle, {{select_idle, TIMED}}},
    {0},
};

/* Their wrappers cannot just jump to libc, so the targets are against those in preloads/. */
const struct workload returning_workloads[] = {
    {"epoll_wait(0)", "1.02", MAX_BATCH, watch_idle, {{epoll_idle, TIMED}}},
    {"epoll_wait(1 s), one ready", "1.02", MAX_BATCH, watch_ready, {{epoll_ready, TIMED}}},
    {"epoll_ctl", "1.02", MAX_BATCH, watch_idle, {{call_epoll_ctl, TIMED}}},
    {"dup", "1.02", MAX_BATCH, open_null, {{call_dup, TIMED}, {close_slot, UNTIMED}}},
    {"close", "1.02", MAX_BATCH, open_null, {{new_duplicate, UNTIMED}, {call_close, TIMED}}},
    {"fcntl", "1.02", MAX_BATCH, open_null, {{call_fcntl, TIMED}}},
    {"accept",
     "1.02",
     8,
     open_listener,
     {{new_connection, UNTIMED}, {call_accept, TIMED}, {close_both_ends, UNTIMED}}},
    {0},
};

const struct workload in_flight_workloads[] = {
    {"connect, in flight on return",
     "1.02",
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

const struct workload redis_workloads[] = {{"Redis", "", 2, NULL, {{ask_redis, TIMED}}}, {0}};
const struct workload http_workloads[] = {{"HTTP", "", 2, NULL, {{ask_http, TIMED}}}, {0}};
