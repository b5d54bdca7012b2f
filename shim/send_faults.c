#include "shim/send_faults.h"

#include "shim/epoll_index.h"
#include "shim/real.h"
#include "shim/runtime/signals.h"
#include "shim/runtime/socket.h"

#include <limits.h>

/* The start of the message, up to the end of its first piece that is not empty. */
struct beginning {
    struct msghdr message;
    struct iovec piece;
    bool has_more;
};

static struct beginning beginning_of(const struct outgoing *outgoing)
{
    struct iovec bytes = {(void *)outgoing->data, outgoing->count};
    struct beginning beginning = {.message = {.msg_iov = &bytes, .msg_iovlen = 1}};
    struct msghdr *message = &beginning.message;
    if (!outgoing->data || outgoing->form == FORM_MESSAGES)
        message->msg_iovlen = 0;
    else if (outgoing->form == FORM_MESSAGE)
        *message = *(const struct msghdr *)outgoing->data;
    else if (outgoing->form == FORM_VECTOR) {
        message->msg_iov = (struct iovec *)outgoing->data;
        message->msg_iovlen = (__typeof__(message->msg_iovlen))outgoing->count;
    }
    size_t count = (size_t)message->msg_iovlen;
    for (size_t i = 0; message->msg_iov && count <= IOV_MAX && i < count; i++)
        if (beginning.piece.iov_len == 0)
            beginning.piece = message->msg_iov[i];
        else
            beginning.has_more |= message->msg_iov[i].iov_len > 0;
    message->msg_iov = NULL;
    return beginning;
}

static size_t longest_short_send(const struct beginning *beginning)
{
    size_t length = beginning->piece.iov_len;
    return length == 0 || beginning->has_more ? length : length - 1;
}

bool send_can_fail_with(const struct outgoing *outgoing, bool is_stream, int failure)
{
    if (failure == FAILURE_RESET)
        return socket_state(outgoing->fd) == SOCKET_CONNECTED;
    if (failure != FAILURE_SHORT)
        return true;
    struct beginning beginning = beginning_of(outgoing);
    return is_stream && longest_short_send(&beginning) > 0;
}

static ssize_t send_short(const struct outgoing *outgoing, int64_t fraction)
{
    struct beginning beginning = beginning_of(outgoing);
    int64_t longest = smaller((int64_t)longest_short_send(&beginning), INT32_MAX);
    beginning.piece.iov_len = (size_t)(1 + longest * fraction / MILLIONTHS);
    beginning.message.msg_iov = &beginning.piece;
    beginning.message.msg_iovlen = 1;
    return REAL(sendmsg)(outgoing->fd, &beginning.message, outgoing->flags);
}

ssize_t send_with_fault(const struct outgoing *outgoing, bool is_stream, const struct fault *fault)
{
    int error = errno;
    if (fault->failure == FAILURE_RESET) {
        socket_reset(outgoing->fd);
        return outgoing->transmit(outgoing);
    }
    ssize_t sent = fault->failure == FAILURE_SHORT ? send_short(outgoing, fault->fraction) : -1;
    if (sent < 0)
        error = fault->failure == FAILURE_SHORT ? errno : fault->failure;
    /* Both tell an edge-triggered program to wait for room, and the buffer was never full. */
    if (fault->failure == FAILURE_SHORT || fault->failure == EAGAIN)
        epoll_repeat_edge(outgoing->fd);
    if (fault->failure == EPIPE && is_stream && !(outgoing->flags & MSG_NOSIGNAL))
        signals_raise(SIGPIPE);
    errno = error;
    return sent;
}
