/* The receive family. */
#include "shim/fd/real.h"
#include "shim/fd/receive.h"

static ssize_t move_by_read(const struct transfer *in)
{
    return REAL(read)(in->fd, (void *)in->data, in->count);
}

/* Apart from read, so that a read from a file needs no stack frame. */
__attribute__((noinline)) static ssize_t read_slowly(int fd, void *buffer, size_t size)
{
    return receive_on_slow_path(
        &(struct transfer){move_by_read, fd, 0, buffer, size, FORM_BYTES, .takes_any_file = true});
}

EXPORT ssize_t read(int fd, void *buffer, size_t size)
{
    return receive_is_plain(fd) ? REAL(read)(fd, buffer, size) : read_slowly(fd, buffer, size);
}

static ssize_t move_by_readv(const struct transfer *in)
{
    return REAL(readv)(in->fd, in->data, (int)in->count);
}

EXPORT ssize_t readv(int fd, const struct iovec *pieces, int count)
{
    if (receive_is_plain(fd) || count < 0)
        return REAL(readv)(fd, pieces, count);
    return receive_on_slow_path(&(struct transfer){move_by_readv, fd, 0, pieces, (size_t)count,
                                                   FORM_VECTOR, .takes_any_file = true});
}

static ssize_t move_by_recvfrom(const struct transfer *in)
{
    return REAL(recvfrom)(in->fd, (void *)in->data, in->count, in->flags,
                          (struct sockaddr *)in->address, in->address_room);
}

__attribute__((noinline)) static ssize_t receive_slowly(int fd, void *buffer, size_t size,
                                                        int flags, struct sockaddr *from,
                                                        socklen_t *from_length)
{
    return receive_on_slow_path(&(struct transfer){move_by_recvfrom, fd, flags, buffer, size,
                                                   FORM_BYTES, .address = from,
                                                   .address_room = from_length});
}

EXPORT ssize_t recv(int fd, void *buffer, size_t size, int flags)
{
    return receive_is_plain(fd) ? REAL(recv)(fd, buffer, size, flags)
                                : receive_slowly(fd, buffer, size, flags, NULL, NULL);
}

EXPORT ssize_t recvfrom(int fd, void *buffer, size_t size, int flags, struct sockaddr *from,
                        socklen_t *from_length)
{
    return receive_is_plain(fd) ? REAL(recvfrom)(fd, buffer, size, flags, from, from_length)
                                : receive_slowly(fd, buffer, size, flags, from, from_length);
}

static ssize_t move_by_recvmsg(const struct transfer *in)
{
    return REAL(recvmsg)(in->fd, (struct msghdr *)in->data, in->flags);
}

EXPORT ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
    if (receive_is_plain(fd))
        return REAL(recvmsg)(fd, message, flags);
    return receive_on_slow_path(
        &(struct transfer){move_by_recvmsg, fd, flags, message, 1, .form = FORM_MESSAGE});
}

static ssize_t move_by_recvmmsg(const struct transfer *in)
{
    return REAL(recvmmsg)(in->fd, (struct mmsghdr *)in->data, (unsigned)in->count, in->flags,
                          in->timeout);
}

EXPORT int recvmmsg(int fd, struct mmsghdr *messages, unsigned count, mmsg_flags flags,
                    struct timespec *timeout)
{
    if (receive_is_plain(fd))
        return REAL(recvmmsg)(fd, messages, count, flags, timeout);
    return (int)receive_on_slow_path(&(struct transfer){move_by_recvmmsg, fd, (int)flags, messages,
                                                        count, FORM_MESSAGES, .timeout = timeout});
}

/* Where the size is too big, libc's own check must get to abort the program. */
#ifdef __GLIBC__
EXPORT ssize_t __read_chk(int fd, void *buffer, size_t size, size_t room)
{
    return receive_is_plain(fd) || size > room ? REAL(__read_chk)(fd, buffer, size, room)
                                               : read_slowly(fd, buffer, size);
}

EXPORT ssize_t __recv_chk(int fd, void *buffer, size_t size, size_t room, int flags)
{
    return receive_is_plain(fd) || size > room
               ? REAL(__recv_chk)(fd, buffer, size, room, flags)
               : receive_slowly(fd, buffer, size, flags, NULL, NULL);
}

EXPORT ssize_t __recvfrom_chk(int fd, void *buffer, size_t size, size_t room, int flags,
                              struct sockaddr *from, socklen_t *from_length)
{
    if (receive_is_plain(fd) || size > room)
        return REAL(__recvfrom_chk)(fd, buffer, size, room, flags, from, from_length);
    return receive_slowly(fd, buffer, size, flags, from, from_length);
}
#endif

#ifdef HAS_TIME64_NAMES
static ssize_t move_by_recvmsg64(const struct transfer *in)
{
    return REAL(__recvmsg64)(in->fd, (struct msghdr *)in->data, in->flags);
}

EXPORT ssize_t __recvmsg64(int fd, struct msghdr *message, int flags)
{
    if (receive_is_plain(fd))
        return REAL(__recvmsg64)(fd, message, flags);
    return receive_on_slow_path(
        &(struct transfer){move_by_recvmsg64, fd, flags, message, 1, .form = FORM_MESSAGE});
}

static ssize_t move_by_recvmmsg64(const struct transfer *in)
{
    return REAL(__recvmmsg64)(in->fd, (struct mmsghdr *)in->data, in->count, in->flags,
                              in->timeout);
}

EXPORT int __recvmmsg64(int fd, struct mmsghdr *messages, unsigned count, int flags,
                        struct timespec64 *timeout)
{
    if (receive_is_plain(fd))
        return REAL(__recvmmsg64)(fd, messages, count, flags, timeout);
    return receive_on_slow_path(&(struct transfer){move_by_recvmmsg64, fd, flags, messages, count,
                                                   FORM_MESSAGES, .timeout = timeout});
}
#endif
