/* The send family. Each name forwards to its own, because musl's send does not go through sendto.
 */
#include "shim/fd/real.h"
#include "shim/fd/send.h"
#include "shim/wrappers/lifecycle.h"

#include <errno.h>
#include <sys/sendfile.h>

/* In place of a result. */
enum {
    SEND_NOT_MADE = -2
};

ALWAYS_INLINE bool may_send(int fd, int flags)
{
    return likely(shim_is_active()) && likely(send_is_plain(descriptor_find(fd), flags));
}

/* A write is a send only on a socket that we saw connect. */
ALWAYS_INLINE bool is_connection(int fd)
{
    return descriptor_watch(descriptor_find(fd)) != WATCH_NONE;
}

ALWAYS_INLINE bool is_over(int fd, ssize_t sent)
{
    if (unlikely(sent < 0))
        return sent != SEND_NOT_MADE && errno == EAGAIN;
    send_note_success(fd);
    return true;
}

__attribute__((noinline)) static ssize_t finish(struct transfer transfer, ssize_t sent,
                                                int entry_errno)
{
    if (sent != SEND_NOT_MADE)
        return send_after_failure(transfer, entry_errno);
    if (!shim_is_active())
        return transfer.move(&transfer);
    return transfer.takes_any_file && !is_connection(transfer.fd) ? send_if_covered(transfer)
                                                                  : send_on_slow_path(transfer);
}

/* The commonest wrappers spell these steps out, so as to build no transfer for a healthy call. */
static ssize_t send_transfer(struct transfer transfer)
{
    int fd = transfer.fd;
    bool may_pass_sockets = transfer.form == FORM_MESSAGE || transfer.form == FORM_MESSAGES;
    if (unlikely(descriptors_are_watched()) && may_pass_sockets)
        send_hand_over_rights(transfer);
    int entry_errno = *thread_errno();
    bool is_plain = may_send(fd, transfer.flags) && (!transfer.takes_any_file || is_connection(fd));
    ssize_t sent = likely(is_plain) ? transfer.move(&transfer) : SEND_NOT_MADE;
    return likely(is_over(fd, sent)) ? sent : finish(transfer, sent, entry_errno);
}

static ssize_t move_by_send(const struct transfer *out)
{
    return REAL(send)(out->fd, out->data, out->count, out->flags);
}

EXPORT ssize_t send(int fd, const void *bytes, size_t count, int flags)
{
    int entry_errno = *thread_errno();
    ssize_t sent = may_send(fd, flags) ? REAL(send)(fd, bytes, count, flags) : SEND_NOT_MADE;
    if (likely(is_over(fd, sent)))
        return sent;
    return finish((struct transfer){move_by_send, fd, flags, bytes, count, .form = FORM_BYTES},
                  sent, entry_errno);
}

static ssize_t move_by_sendto(const struct transfer *out)
{
    return REAL(sendto)(out->fd, out->data, out->count, out->flags, out->address,
                        out->address_length);
}

EXPORT ssize_t sendto(int fd, const void *bytes, size_t count, int flags, const struct sockaddr *to,
                      socklen_t to_length)
{
    return send_transfer((struct transfer){move_by_sendto, fd, flags, bytes, count, FORM_BYTES,
                                           .address = to, .address_length = to_length});
}

static ssize_t move_by_sendmsg(const struct transfer *out)
{
    return REAL(sendmsg)(out->fd, out->data, out->flags);
}

EXPORT ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    return send_transfer(
        (struct transfer){move_by_sendmsg, fd, flags, message, 1, .form = FORM_MESSAGE});
}

static ssize_t move_by_sendmmsg(const struct transfer *out)
{
    return REAL(sendmmsg)(out->fd, (struct mmsghdr *)out->data, (unsigned)out->count, out->flags);
}

EXPORT int sendmmsg(int fd, struct mmsghdr *messages, unsigned count, mmsg_flags flags)
{
    return (int)send_transfer((struct transfer){move_by_sendmmsg, fd, (int)flags, messages, count,
                                                .form = FORM_MESSAGES});
}

static ssize_t move_by_write(const struct transfer *out)
{
    return REAL(write)(out->fd, out->data, out->count);
}

/* Apart from write, so that a write to a file needs no stack frame. */
__attribute__((noinline)) static ssize_t write_to_socket(int fd, const void *bytes, size_t count)
{
    int entry_errno = *thread_errno();
    ssize_t sent = likely(is_connection(fd)) && may_send(fd, 0) ? REAL(write)(fd, bytes, count)
                                                                : SEND_NOT_MADE;
    if (likely(is_over(fd, sent)))
        return sent;
    return finish(
        (struct transfer){move_by_write, fd, 0, bytes, count, FORM_BYTES, .takes_any_file = true},
        sent, entry_errno);
}

EXPORT ssize_t write(int fd, const void *bytes, size_t count)
{
    return is_connection(fd) || links_may_exist() ? write_to_socket(fd, bytes, count)
                                                  : REAL(write)(fd, bytes, count);
}

static ssize_t move_by_writev(const struct transfer *out)
{
    return REAL(writev)(out->fd, out->data, (int)out->count);
}

EXPORT ssize_t writev(int fd, const struct iovec *pieces, int count)
{
    if (!(is_connection(fd) || links_may_exist()) || count <= 0)
        return REAL(writev)(fd, pieces, count);
    int entry_errno = *thread_errno();
    ssize_t sent = likely(is_connection(fd)) && may_send(fd, 0) ? REAL(writev)(fd, pieces, count)
                                                                : SEND_NOT_MADE;
    if (likely(is_over(fd, sent)))
        return sent;
    return finish((struct transfer){move_by_writev, fd, 0, pieces, (size_t)count, FORM_VECTOR,
                                    .takes_any_file = true},
                  sent, entry_errno);
}

static ssize_t move_by_sendfile(const struct transfer *out)
{
    return REAL(sendfile)(out->fd, out->source_fd, (off_t *)out->data, out->count);
}

/* Its errors may be the file's, so it is wrapped only for faults and for a connect under way. */
static inline ssize_t send_file(ssize_t (*move)(const struct transfer *), int fd, int source_fd,
                                void *offset, size_t count)
{
    struct transfer transfer = {
        move, fd, 0, offset, count, FORM_FILE, .takes_any_file = true, .source_fd = source_fd};
    return links_may_exist() || descriptor_is_watched(descriptor_find(fd)) ? send_transfer(transfer)
                                                                           : move(&transfer);
}

EXPORT ssize_t sendfile(int fd, int source_fd, off_t *offset, size_t count)
{
    return send_file(move_by_sendfile, fd, source_fd, offset, count);
}

#ifdef __GLIBC__
static ssize_t move_by_sendfile64(const struct transfer *out)
{
    return REAL(sendfile64)(out->fd, out->source_fd, (off64_t *)out->data, out->count);
}

EXPORT ssize_t sendfile64(int fd, int source_fd, off64_t *offset, size_t count)
{
    return send_file(move_by_sendfile64, fd, source_fd, offset, count);
}
#endif

#ifdef HAS_TIME64_NAMES
static ssize_t move_by_sendmsg64(const struct transfer *out)
{
    return REAL(__sendmsg64)(out->fd, out->data, out->flags);
}

EXPORT ssize_t __sendmsg64(int fd, const struct msghdr *message, int flags)
{
    return send_transfer(
        (struct transfer){move_by_sendmsg64, fd, flags, message, 1, .form = FORM_MESSAGE});
}

static ssize_t move_by_sendmmsg64(const struct transfer *out)
{
    return REAL(__sendmmsg64)(out->fd, (struct mmsghdr *)out->data, out->count, out->flags);
}

EXPORT int __sendmmsg64(int fd, struct mmsghdr *messages, unsigned count, int flags)
{
    return send_transfer(
        (struct transfer){move_by_sendmmsg64, fd, flags, messages, count, .form = FORM_MESSAGES});
}
#endif
