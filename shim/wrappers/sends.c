/* The send family. Each name forwards to its own, because musl's send does not go through sendto.
 */
#include "shim/fd/real.h"
#include "shim/fd/send.h"
#include "shim/wrappers/lifecycle.h"

#include <sys/sendfile.h>

__attribute__((noinline)) static ssize_t forward(struct transfer transfer)
{
    return transfer.move(&transfer);
}

ALWAYS_INLINE ssize_t send_if_active(struct transfer transfer)
{
    bool may_pass_sockets = transfer.form == FORM_MESSAGE || transfer.form == FORM_MESSAGES;
    if (may_pass_sockets && unlikely(descriptors_are_watched()))
        send_hand_over_rights(transfer);
    return likely(shim_is_active()) ? send_with_retries(transfer.move, transfer)
                                    : forward(transfer);
}

static inline ssize_t move_by_send(const struct transfer *out)
{
    return REAL(send)(out->fd, out->data, out->count, out->flags);
}

EXPORT ssize_t send(int fd, const void *bytes, size_t count, int flags)
{
    return send_if_active(
        (struct transfer){move_by_send, fd, flags, bytes, count, .form = FORM_BYTES});
}

static inline ssize_t move_by_sendto(const struct transfer *out)
{
    return REAL(sendto)(out->fd, out->data, out->count, out->flags, out->address,
                        out->address_length);
}

EXPORT ssize_t sendto(int fd, const void *bytes, size_t count, int flags, const struct sockaddr *to,
                      socklen_t to_length)
{
    return send_if_active((struct transfer){move_by_sendto, fd, flags, bytes, count, FORM_BYTES,
                                            .address = to, .address_length = to_length});
}

static inline ssize_t move_by_sendmsg(const struct transfer *out)
{
    return REAL(sendmsg)(out->fd, out->data, out->flags);
}

EXPORT ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    return send_if_active(
        (struct transfer){move_by_sendmsg, fd, flags, message, 1, .form = FORM_MESSAGE});
}

static inline ssize_t move_by_sendmmsg(const struct transfer *out)
{
    return REAL(sendmmsg)(out->fd, (struct mmsghdr *)out->data, (unsigned)out->count, out->flags);
}

EXPORT int sendmmsg(int fd, struct mmsghdr *messages, unsigned count, mmsg_flags flags)
{
    return (int)send_if_active((struct transfer){move_by_sendmmsg, fd, (int)flags, messages, count,
                                                 .form = FORM_MESSAGES});
}

static inline bool may_be_a_send(int fd)
{
    return descriptor_watch(descriptor_find(fd)) != WATCH_NONE || links_may_exist();
}

/* For the calls that take any file. */
ALWAYS_INLINE ssize_t write_if_active(struct transfer transfer)
{
    transfer.takes_any_file = true;
    if (likely(descriptor_watch(descriptor_find(transfer.fd)) != WATCH_NONE))
        return send_if_active(transfer);
    return shim_is_active() ? send_if_covered(transfer) : forward(transfer);
}

static inline ssize_t move_by_write(const struct transfer *out)
{
    return REAL(write)(out->fd, out->data, out->count);
}

/* Apart from write, so that a write to a file needs no stack frame. */
__attribute__((noinline)) static ssize_t write_to_socket(int fd, const void *bytes, size_t count)
{
    return write_if_active(
        (struct transfer){move_by_write, fd, 0, bytes, count, .form = FORM_BYTES});
}

EXPORT ssize_t write(int fd, const void *bytes, size_t count)
{
    return may_be_a_send(fd) ? write_to_socket(fd, bytes, count) : REAL(write)(fd, bytes, count);
}

static inline ssize_t move_by_writev(const struct transfer *out)
{
    return REAL(writev)(out->fd, out->data, (int)out->count);
}

EXPORT ssize_t writev(int fd, const struct iovec *pieces, int count)
{
    if (!may_be_a_send(fd) || count <= 0)
        return REAL(writev)(fd, pieces, count);
    return write_if_active(
        (struct transfer){move_by_writev, fd, 0, pieces, (size_t)count, .form = FORM_VECTOR});
}

static inline ssize_t move_by_sendfile(const struct transfer *out)
{
    return REAL(sendfile)(out->fd, out->source_fd, (off_t *)out->data, out->count);
}

/* Its errors may be the file's, so it is wrapped only for faults and for a connect under way. */
static inline ssize_t send_file(transfer_move *move, int fd, int source_fd, void *offset,
                                size_t count)
{
    struct transfer transfer = {move, fd, 0, offset, count, FORM_FILE, .source_fd = source_fd};
    return links_may_exist() || descriptor_is_watched(descriptor_find(fd))
               ? write_if_active(transfer)
               : move(&transfer);
}

EXPORT ssize_t sendfile(int fd, int source_fd, off_t *offset, size_t count)
{
    return send_file(move_by_sendfile, fd, source_fd, offset, count);
}

#ifdef __GLIBC__
static inline ssize_t move_by_sendfile64(const struct transfer *out)
{
    return REAL(sendfile64)(out->fd, out->source_fd, (off64_t *)out->data, out->count);
}

EXPORT ssize_t sendfile64(int fd, int source_fd, off64_t *offset, size_t count)
{
    return send_file(move_by_sendfile64, fd, source_fd, offset, count);
}
#endif

#ifdef HAS_TIME64_NAMES
static inline ssize_t move_by_sendmsg64(const struct transfer *out)
{
    return REAL(__sendmsg64)(out->fd, out->data, out->flags);
}

EXPORT ssize_t __sendmsg64(int fd, const struct msghdr *message, int flags)
{
    return send_if_active(
        (struct transfer){move_by_sendmsg64, fd, flags, message, 1, .form = FORM_MESSAGE});
}

static inline ssize_t move_by_sendmmsg64(const struct transfer *out)
{
    return REAL(__sendmmsg64)(out->fd, (struct mmsghdr *)out->data, out->count, out->flags);
}

EXPORT int __sendmmsg64(int fd, struct mmsghdr *messages, unsigned count, int flags)
{
    return send_if_active(
        (struct transfer){move_by_sendmmsg64, fd, flags, messages, count, .form = FORM_MESSAGES});
}
#endif
