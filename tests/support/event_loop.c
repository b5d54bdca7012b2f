#include "tests/support/event_loop.h"

#include "tests/support/expect.h"
#include "tests/support/interruption.h"

#include <poll.h>

int new_epoll(void)
{
    return MUST(epoll_create1(EPOLL_CLOEXEC));
}

void watch(int epoll, int operation, int fd, uint32_t events)
{
    MUST(epoll_ctl(epoll, operation, fd, &(struct epoll_event){events, {.u64 = TAG}}));
}

int epoll_watching(int fd, uint32_t events)
{
    int epoll = new_epoll();
    watch(epoll, EPOLL_CTL_ADD, fd, events);
    return epoll;
}

uint32_t next_events(int epoll, int timeout_ms)
{
    struct epoll_event events[4];
    int ready = epoll_wait(epoll, events, COUNT_OF(events), timeout_ms);
    EXPECT_BETWEEN(ready, 0, 1);
    EXPECT(ready == 0 || events[0].data.u64 == TAG);
    return ready ? events[0].events : 0;
}

static void *wait_for_nothing(void *unused)
{
    for (;;)
        poll(NULL, 0, 1000);
    return unused;
}

void start_idle_event_loop(void)
{
    start_thread(wait_for_nothing, NULL);
}
