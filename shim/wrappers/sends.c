/* The send family. Each name forwards to its own, because musl's send does not go through sendto.
 */
#include "shim/fd/real.h"
#include "shim/fd/send.h"
#include "shim/wrappers/lifecycle.h"

__attribute__((always_inline)) static inline ssize_t send_if_active(struct outgoing outgoing)
{
    return shim_is_active() ? send_with_retries(outgoing) : outgoing.transmit(&outgoing);
}

static ssize_t transmit_send(const struct outgoing *out)
{
    return REAL(send)(out->fd, out->data, out->count, out->flags);
}

EXPORT ssize_t send(int fd, const void *bytes, size_t count, int flags)
{
    return send_if_active(
        (struct outgoing){transmit_send, fd, flags, bytes, count, .form = FORM_BYTES});
}

static ssize_t transmit_sendto(const struct outgoing *out)
{
    return REAL(sendto)(out->fd, out->data, out->count, out->flags, out->to, out->to_length);
}

EXPORT ssize_t sendto(int fd, const void *bytes, size_t count, int flags, const struct sockaddr *to,
                      socklen_t to_length)
{
    return send_if_active(
        (struct outgoing){transmit_sendto, fd, flags, bytes, count, FORM_BYTES, to, to_length});
}

static ssize_t transmit_sendmsg(const struct outgoing *out)
{
    return REAL(sendmsg)(out->fd, out->data, out->flags);
}

EXPORT ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    return send_if_active(
        (struct outgoing){transmit_sendmsg, fd, flags, message, 1, .form = FORM_MESSAGE});
}

static ssize_t transmit_sendmmsg(const struct outgoing *out)
{
    return REAL(sendmmsg)(out->fd, (struct mmsghdr *)out->data, (unsigned)out->count, out->flags);
}

EXPORT int sendmmsg(int fd, struct mmsghdr *messages, unsigned count, mmsg_flags flags)
{
    return (int)send_if_active((struct outgoing){transmit_sendmmsg, fd, (int)flags, messages, count,
                                                 .form = FORM_MESSAGES});
}

static ssize_t transmit_write(const struct outgoing *out)
{
    return REAL(write)(out->fd, out->data, out->count);
}

/* Apart from write, so that a write to a file needs no stack frame. */
__attribute__((noinline)) static ssize_t write_to_socket(int fd, const void *bytes, size_t count)
{
    return send_if_active(
        (struct outgoing){transmit_write, fd, 0, bytes, count, .form = FORM_BYTES});
}

EXPORT ssize_t write(int fd, const void *bytes, size_t count)
{
    if (descriptor_watch(descriptor_find(fd)) == WATCH_NONE)
        return REAL(write)(fd, bytes, count);
    return write_to_socket(fd, bytes, count);
}

static ssize_t transmit_writev(const struct outgoing *out)
{
    return REAL(writev)(out->fd, out->data, (int)out->count);
}

EXPORT ssize_t writev(int fd, const struct iovec *pieces, int count)
{
    if (descriptor_watch(descriptor_find(fd)) == WATCH_NONE || count <= 0)
        return REAL(writev)(fd, pieces, count);
    return send_if_active(
        (struct outgoing){transmit_writev, fd, 0, pieces, (size_t)count, .form = FORM_VECTOR});
}

#ifdef HAS_TIME64_NAMES
static ssize_t transmit_sendmsg64(const struct outgoing *out)
{
    return REAL(__sendmsg64)(out->fd, out->data, out->flags);
}

EXPORT ssize_t __sendmsg64(int fd, const struct msghdr *message, int flags)
{
    return send_if_active(
        (struct outgoing){transmit_sendmsg64, fd, flags, message, 1, .form = FORM_MESSAGE});
}

static ssize_t transmit_sendmmsg64(const struct outgoing *out)
{
    return REAL(__sendmmsg64)(out->fd, (struct mmsghdr *)out->data, out->count, out->flags);
}

EXPORT int __sendmmsg64(int fd, struct mmsghdr *messages, unsigned count, int flags)
{
    return send_if_active(
        (struct outgoing){transmit_sendmmsg64, fd, flags, messages, count, .form = FORM_MESSAGES});
}
#endif
