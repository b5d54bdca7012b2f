/*
 * The recv family is never retried. It is wrapped because a program may learn how its connect went
 * by reading, without ever waiting.
 */
#include "shim/fd/outcome.h"
#include "shim/fd/real.h"

#include <errno.h>

static bool is_connecting(int fd)
{
    return descriptors_are_watched() && descriptor_is_watched(descriptor_find(fd));
}

/*
 * Drives the real call on a socket that is connecting:
 *
 *     while (receiving_goes_on(&receiving))
 *         receiving.result = the real call;
 */
struct receiving {
    int fd;
    int flags;
    ssize_t result;
    bool has_begun;
    int entry_errno;
};

static bool receiving_goes_on(struct receiving *receiving)
{
    /* The error queue and urgent data are read in any state, and say nothing about the connect. */
    bool is_aside = receiving->flags & (MSG_ERRQUEUE | MSG_OOB);
    if (!receiving->has_begun)
        receiving->entry_errno = errno;
    else if (is_aside || !connection_after_first_io(receiving->fd, receiving->result, errno))
        return false;
    receiving->has_begun = true;
    receiving->result = -1;
    if (is_aside)
        return true;
    int error = connection_before_io(receiving->fd, DIRECTION_RECEIVE, receiving->flags);
    errno = error != 0 ? error : receiving->entry_errno;
    return error == 0;
}

/* Apart from read, so that a read from a file needs no stack frame. */
__attribute__((noinline)) static ssize_t read_while_connecting(int fd, void *buffer, size_t size)
{
    struct receiving receiving = {.fd = fd};
    while (receiving_goes_on(&receiving))
        receiving.result = REAL(read)(fd, buffer, size);
    return receiving.result;
}

/* A read of nothing succeeds whatever the socket's state. */
EXPORT ssize_t read(int fd, void *buffer, size_t size)
{
    return is_connecting(fd) && size > 0 ? read_while_connecting(fd, buffer, size)
                                         : REAL(read)(fd, buffer, size);
}

EXPORT ssize_t readv(int fd, const struct iovec *pieces, int count)
{
    if (!is_connecting(fd) || !pieces || count <= 0)
        return REAL(readv)(fd, pieces, count);
    struct receiving receiving = {.fd = fd};
    while (receiving_goes_on(&receiving))
        receiving.result = REAL(readv)(fd, pieces, count);
    return receiving.result;
}

static ssize_t receive_from(int fd, void *buffer, size_t size, int flags, struct sockaddr *from,
                            socklen_t *from_length)
{
    struct receiving receiving = {.fd = fd, .flags = flags};
    while (receiving_goes_on(&receiving))
        receiving.result = REAL(recvfrom)(fd, buffer, size, flags, from, from_length);
    return receiving.result;
}

EXPORT ssize_t recv(int fd, void *buffer, size_t size, int flags)
{
    return is_connecting(fd) ? receive_from(fd, buffer, size, flags, NULL, NULL)
                             : REAL(recv)(fd, buffer, size, flags);
}

EXPORT ssize_t recvfrom(int fd, void *buffer, size_t size, int flags, struct sockaddr *from,
                        socklen_t *from_length)
{
    return is_connecting(fd) ? receive_from(fd, buffer, size, flags, from, from_length)
                             : REAL(recvfrom)(fd, buffer, size, flags, from, from_length);
}

static ssize_t receive_message(__typeof__(&recvmsg) real, int fd, struct msghdr *message, int flags)
{
    if (!is_connecting(fd) || !message)
        return real(fd, message, flags);
    struct receiving receiving = {.fd = fd, .flags = flags};
    while (receiving_goes_on(&receiving))
        receiving.result = real(fd, message, flags);
    return receiving.result;
}

EXPORT ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
    return receive_message(REAL(recvmsg), fd, message, flags);
}

static int receive_messages(__typeof__(&recvmmsg) real, int fd, struct mmsghdr *messages,
                            unsigned count, mmsg_flags flags, void *timeout)
{
    if (!is_connecting(fd) || !messages || count == 0)
        return real(fd, messages, count, flags, timeout);
    struct receiving receiving = {.fd = fd, .flags = (int)flags};
    while (receiving_goes_on(&receiving))
        receiving.result = real(fd, messages, count, flags, timeout);
    return (int)receiving.result;
}

EXPORT int recvmmsg(int fd, struct mmsghdr *messages, unsigned count, mmsg_flags flags,
                    struct timespec *timeout)
{
    return receive_messages(REAL(recvmmsg), fd, messages, count, flags, timeout);
}

/* Where the size is too big, libc's own check must get to abort the program. */
#ifdef __GLIBC__
EXPORT ssize_t __read_chk(int fd, void *buffer, size_t size, size_t room)
{
    return is_connecting(fd) && size > 0 && size <= room ? read_while_connecting(fd, buffer, size)
                                                         : REAL(__read_chk)(fd, buffer, size, room);
}

EXPORT ssize_t __recv_chk(int fd, void *buffer, size_t size, size_t room, int flags)
{
    return is_connecting(fd) && size <= room ? receive_from(fd, buffer, size, flags, NULL, NULL)
                                             : REAL(__recv_chk)(fd, buffer, size, room, flags);
}

EXPORT ssize_t __recvfrom_chk(int fd, void *buffer, size_t size, size_t room, int flags,
                              struct sockaddr *from, socklen_t *from_length)
{
    if (is_connecting(fd) && size <= room)
        return receive_from(fd, buffer, size, flags, from, from_length);
    return REAL(__recvfrom_chk)(fd, buffer, size, room, flags, from, from_length);
}
#endif

#ifdef HAS_TIME64_NAMES
EXPORT ssize_t __recvmsg64(int fd, struct msghdr *message, int flags)
{
    return receive_message(REAL(__recvmsg64), fd, message, flags);
}

EXPORT int __recvmmsg64(int fd, struct mmsghdr *messages, unsigned count, int flags,
                        struct timespec64 *timeout)
{
    return receive_messages((__typeof__(&recvmmsg))REAL(__recvmmsg64), fd, messages, count, flags,
                            timeout);
}
#endif
