/*
 * The least that a wrapper can cost if it has to see the result: these call libc and return. They
 * are compiled so that the call does not become a jump.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <stdarg.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

static __typeof__(epoll_wait) *next_wait;
static __typeof__(epoll_ctl) *next_ctl;
static __typeof__(dup) *next_dup;
static __typeof__(fcntl) *next_fcntl;
static __typeof__(accept) *next_accept;

__attribute__((constructor)) static void find_next(void)
{
    void *libc = dlopen(LIBC_SO, RTLD_NOW);
    next_wait = dlsym(libc, "epoll_wait");
    next_ctl = dlsym(libc, "epoll_ctl");
    next_dup = dlsym(libc, "dup");
    next_fcntl = dlsym(libc, "fcntl");
    next_accept = dlsym(libc, "accept");
}

int epoll_wait(int epoll_fd, struct epoll_event *events, int capacity, int timeout_ms)
{
    return next_wait(epoll_fd, events, capacity, timeout_ms);
}

int epoll_ctl(int epoll_fd, int operation, int fd, struct epoll_event *event)
{
    return next_ctl(epoll_fd, operation, fd, event);
}

int dup(int fd)
{
    return next_dup(fd);
}

int fcntl(int fd, int command, ...)
{
    va_list arguments;
    va_start(arguments, command);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    return next_fcntl(fd, command, argument);
}

int accept(int listener, struct sockaddr *peer, socklen_t *length)
{
    return next_accept(listener, peer, length);
}
