/* The least that epoll_wait can cost if it may have to hide an event, and wait for the time left.
 */
#include <dlfcn.h>
#include <sys/epoll.h>
#include <time.h>

static __typeof__(epoll_wait) *next_wait;
static volatile int hides_events;

__attribute__((constructor)) static void find_next(void)
{
    next_wait = dlsym(RTLD_NEXT, "epoll_wait");
}

static long long now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

int epoll_wait(int epoll_fd, struct epoll_event *events, int capacity, int timeout_ms)
{
    long long end_ms = timeout_ms > 0 ? now_ms() + timeout_ms : 0;
    int ready = next_wait(epoll_fd, events, capacity, timeout_ms);
    if (__builtin_expect(!hides_events, 1))
        return ready;
    return next_wait(epoll_fd, events, capacity,
                     timeout_ms > 0 ? (int)(end_ms - now_ms()) : timeout_ms);
}
