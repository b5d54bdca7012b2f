/*
 * The least that two wrappers can cost if they are to work. epoll_wait may have to hide an event
 * and wait for the time that is left, and close has to clear a note about its descriptor.
 */
#include <dlfcn.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

static __typeof__(epoll_wait) *next_wait;
static __typeof__(close) *next_close;
static volatile int hides_events;
static volatile int notes[4096];

__attribute__((constructor)) static void find_next(void)
{
    next_wait = dlsym(RTLD_NEXT, "epoll_wait");
    next_close = dlsym(RTLD_NEXT, "close");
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

int close(int fd)
{
    notes[(unsigned)fd % 4096] = 0;
    return next_close(fd);
}
