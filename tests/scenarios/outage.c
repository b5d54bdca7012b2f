/* An event loop goes on with its other work for as long as one of its connects is retried. */
#include "tests/support/scenario.h"

#include <sys/timerfd.h>

enum {
    OUTAGE_MS = 3000,
    TICK_MS = 10
};

struct loop {
    int timer;
    int healthy;
    int pending;
    int ticks;
    int echoes;
    long long last_tick_ms;
    long long longest_gap_ms;
};

static int start_timer(void)
{
    int timer = MUST(timerfd_create(CLOCK_MONOTONIC, 0));
    struct timespec tick = {.tv_nsec = TICK_MS * 1000000L};
    MUST(timerfd_settime(timer, 0, &(struct itimerspec){tick, tick}, NULL));
    return timer;
}

static void tick(struct loop *loop)
{
    uint64_t expiries;
    MUST(read(loop->timer, &expiries, sizeof expiries));
    if (ms_since(loop->last_tick_ms) > loop->longest_gap_ms)
        loop->longest_gap_ms = ms_since(loop->last_tick_ms);
    loop->last_tick_ms = now_ms();
    loop->ticks++;
    MUST(send(loop->healthy, "x", 1, 0));
}

static void add_to_loop(int epoll, int fd, uint32_t events)
{
    MUST(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){events, {.fd = fd}}));
}

static void run_until_connected(struct loop *loop)
{
    int epoll = new_epoll();
    add_to_loop(epoll, loop->timer, EPOLLIN);
    add_to_loop(epoll, loop->healthy, EPOLLIN);
    add_to_loop(epoll, loop->pending, EPOLLOUT);
    for (struct epoll_event event = {0}; event.data.fd != loop->pending;) {
        EXPECT_EQ(epoll_wait(epoll, &event, 1, -1), 1);
        if (event.data.fd == loop->timer)
            tick(loop);
        if (event.data.fd == loop->healthy)
            loop->echoes += MUST(recv(loop->healthy, &(char){0}, 1, 0));
    }
}

/* Back-offs of a second and more: a loop that sat out even one would show a gap that long. */
SCENARIO(timer_and_healthy_socket_are_served_through_an_outage, "RETRY_DELAY=10ms,1600ms")
{
    start_server((struct server_plan){.port = OTHER_PORT, .manner = SERVER_ECHOES});
    struct server *late = start_late_server(OUTAGE_MS);
    struct loop loop = {.healthy = MUST(dial(LOOPBACK, OTHER_PORT)), .last_tick_ms = now_ms()};
    set_option(loop.healthy, IPPROTO_TCP, TCP_NODELAY, 1);
    loop.timer = start_timer();
    loop.pending = begin_connect(LOOPBACK, PORT);
    run_until_connected(&loop);

    expect_greeting(loop.pending);
    EXPECT_EQ(late->accepts, 1);
    EXPECT_BETWEEN(loop.longest_gap_ms, 0, 900);
    EXPECT(loop.ticks > OUTAGE_MS / TICK_MS / 3);
    EXPECT_BETWEEN(loop.echoes, loop.ticks / 2, loop.ticks);
}
