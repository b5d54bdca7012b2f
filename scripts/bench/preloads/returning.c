/*
 * The least that a wrapper can cost if it has to see the result: these call libc and return. They
 * are compiled so that the call does not become a jump.
 */
#include <dlfcn.h>
#include <sys/epoll.h>

static __typeof__(epoll_wait) *next_wait;
static __typeof__(epoll_ctl) *next_ctl;

__attribute__((constructor)) static void find_next(void)
{
    next_wait = dlsym(RTLD_NEXT, "epoll_wait");
    next_ctl = dlsym(RTLD_NEXT, "epoll_ctl");
}

int epoll_wait(int epoll_fd, struct epoll_event *events, int capacity, int timeout_ms)
{
    return next_wait(epoll_fd, events, capacity, timeout_ms);
}

int epoll_ctl(int epoll_fd, int operation, int fd, struct epoll_event *event)
{
    return next_ctl(epoll_fd, operation, fd, event);
}
