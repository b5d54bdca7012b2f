/*
 * The least that the wrappers can cost. Those that have to see the result call libc and return, and
 * the others jump to it.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

/* clang-format off */
#define WRAPPED(X) \
    X(socket) X(connect) X(accept) X(accept4) X(epoll_wait) X(epoll_ctl) X(dup) X(fcntl) \
    X(send) X(write) X(writev) X(recv) X(read) X(readv) X(getsockopt) X(close)
/* clang-format on */

#define DECLARE(name) static __typeof__(name) *next_##name;
WRAPPED(DECLARE)

__attribute__((constructor)) static void find_next(void)
{
#define FIND(name) next_##name = dlsym(RTLD_NEXT, #name);
    WRAPPED(FIND)
}

/* Keeps the call from becoming a jump. */
static long seen(long result)
{
    __asm__ volatile("");
    return result;
}

int socket(int domain, int type, int protocol)
{
    return (int)seen(next_socket(domain, type, protocol));
}

int connect(int fd, const struct sockaddr *address, socklen_t length)
{
    return (int)seen(next_connect(fd, address, length));
}

int accept(int listener, struct sockaddr *peer, socklen_t *length)
{
    return (int)seen(next_accept(listener, peer, length));
}

int accept4(int listener, struct sockaddr *peer, socklen_t *length, int flags)
{
    return (int)seen(next_accept4(listener, peer, length, flags));
}

int epoll_wait(int epoll_fd, struct epoll_event *events, int capacity, int timeout_ms)
{
    return (int)seen(next_epoll_wait(epoll_fd, events, capacity, timeout_ms));
}

int epoll_ctl(int epoll_fd, int operation, int fd, struct epoll_event *event)
{
    return (int)seen(next_epoll_ctl(epoll_fd, operation, fd, event));
}

int dup(int fd)
{
    return (int)seen(next_dup(fd));
}

int fcntl(int fd, int command, ...)
{
    va_list arguments;
    va_start(arguments, command);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    return (int)seen(next_fcntl(fd, command, argument));
}

ssize_t send(int fd, const void *bytes, size_t count, int flags)
{
    return seen(next_send(fd, bytes, count, flags));
}

ssize_t write(int fd, const void *bytes, size_t count)
{
    return seen(next_write(fd, bytes, count));
}

ssize_t writev(int fd, const struct iovec *pieces, int count)
{
    return seen(next_writev(fd, pieces, count));
}

ssize_t recv(int fd, void *buffer, size_t size, int flags)
{
    return next_recv(fd, buffer, size, flags);
}

ssize_t read(int fd, void *buffer, size_t size)
{
    return next_read(fd, buffer, size);
}

ssize_t readv(int fd, const struct iovec *pieces, int count)
{
    return next_readv(fd, pieces, count);
}

int getsockopt(int fd, int level, int name, void *value, socklen_t *length)
{
    return next_getsockopt(fd, level, name, value, length);
}

int close(int fd)
{
    return next_close(fd);
}
