#include "shim/fd/send.h"

#include "shim/core/known_names.h"
#include "shim/core/runtime.h"
#include "shim/fd/blocking.h"
#include "shim/fd/epoll_sets.h"
#include "shim/fd/lookup.h"
#include "shim/fd/outcome.h"
#include "shim/fd/real.h"
#include "shim/os/clock.h"
#include "shim/os/kernel.h"
#include "shim/os/signals.h"
#include "shim/os/socket.h"

#include <limits.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>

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

static bool send_can_fail_with(const struct outgoing *outgoing, bool is_stream, int failure)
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

/* Returns and sets errno as the send would. */
static ssize_t send_with_fault(const struct outgoing *outgoing, bool is_stream,
                               const struct fault *fault)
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

/* In place of a result: the connect beneath has failed, and is being retried. */
enum {
    SEND_STARTS_OVER = -2
};

struct sending {
    struct outgoing outgoing;
    bool continues_datagram; /* its earlier pieces were sent with MSG_MORE */
    bool is_stream;
    ssize_t sent;
    int error;
};

/* A send that would block has not failed, and one with bad arguments is not about the network. */
static bool is_failure(int error)
{
    static const int others[] = {EAGAIN, EINTR, EINPROGRESS, EBADF, ENOTSOCK, EFAULT, EINVAL, 0};
    return !error_is_among(error, others);
}

/* False if the call names no peer. */
static bool read_named_peer(const struct outgoing *outgoing, struct destination *destination)
{
    destination_init(destination, CALL_SEND);
    bool has_header =
        outgoing->form == FORM_MESSAGE || (outgoing->form == FORM_MESSAGES && outgoing->count > 0);
    const struct msghdr *header = has_header ? outgoing->data : NULL;
    return header ? destination_set_sockaddr(destination, header->msg_name, header->msg_namelen)
                  : destination_set_sockaddr(destination, outgoing->to, outgoing->to_length);
}

static void read_destination(const struct outgoing *outgoing, struct destination *destination)
{
    struct sockaddr_storage peer;
    socklen_t length = sizeof peer;
    if (!read_named_peer(outgoing, destination) &&
        getpeername(outgoing->fd, (struct sockaddr *)&peer, &length) == 0)
        destination_set_sockaddr(destination, (struct sockaddr *)&peer, length);
    known_names_recall(destination, known_names_hint);
}

/*
 * Each peer has a breaker of its own, so that one that is unreachable stops costing time while the
 * others succeed. A connected socket's number stands for its peer, which costs no system call.
 */
static uint64_t health_key_of(const struct outgoing *outgoing)
{
    struct destination peer;
    return read_named_peer(outgoing, &peer) ? destination_key(&peer)
                                            : hash_mix(CALL_SEND, (uint64_t)outgoing->fd) | 1;
}

/* A failed corked send discards its earlier pieces; the others may have queued their data. */
static bool is_unrepeatable(const struct sending *sending)
{
    int fd = sending->outgoing.fd;
    if (sending->outgoing.flags & (MSG_MORE | MSG_ZEROCOPY | MSG_FASTOPEN))
        return true;
    if (sending->is_stream)
        return kernel_option(fd, IPPROTO_TCP, TCP_CORK) ||
               kernel_option(fd, IPPROTO_TCP, TCP_FASTOPEN_CONNECT);
    return sending->continues_datagram || kernel_option(fd, IPPROTO_UDP, UDP_CORK);
}

static int attempt(void *context, const struct fault *fault)
{
    struct sending *sending = context;
    const struct outgoing *outgoing = &sending->outgoing;
    sending->sent = fault->failure != 0 ? send_with_fault(outgoing, sending->is_stream, fault)
                                        : outgoing->transmit(outgoing);
    sending->error = sending->sent >= 0 ? 0 : errno;
    bool is_made_up = fault->failure != 0 && sending->error == fault->failure;
    return is_made_up || is_failure(sending->error) ? sending->error : ATTEMPT_VOID;
}

static bool can_fail_with(void *context, int failure)
{
    const struct sending *sending = context;
    return send_can_fail_with(&sending->outgoing, sending->is_stream, failure);
}

/* Goes on from an attempt that ended with `error`, or makes the first. */
__attribute__((noinline)) static ssize_t retry(struct sending *sending, int error, int entry_errno)
{
    const struct outgoing *outgoing = &sending->outgoing;
    int type = kernel_option(outgoing->fd, SOL_SOCKET, SO_TYPE);
    sending->is_stream = type == SOCK_STREAM;
    struct blocking_call blocking = {
        .call.retry.circumstances = {.is_stream = sending->is_stream,
                                     .is_unrepeatable = is_unrepeatable(sending)},
        .call.retry.started_ns = clock_now_ns(),
        .call.health_key = health_key_of(outgoing),
        .traits.is_udp = kernel_option(outgoing->fd, SOL_SOCKET, SO_PROTOCOL) == IPPROTO_UDP,
        .traits.is_nonblocking =
            (outgoing->flags & MSG_DONTWAIT) || socket_is_nonblocking(outgoing->fd),
        .fd = outgoing->fd,
        .entry_errno = entry_errno,
        .attempt = attempt,
        .can_fail_with = can_fail_with,
        .context = sending,
    };
    read_destination(outgoing, &blocking.call.retry.destination);
    /* A write can be to a file that has taken the number of a socket that was closed unseen. */
    if (type != 0)
        error = blocking_run(&blocking, error);
    else if (error == ATTEMPT_NOT_MADE)
        error = attempt(sending, &(struct fault){0});
    errno = error == 0 ? entry_errno : error == ATTEMPT_VOID ? sending->error : error;
    return error == 0 ? sending->sent : -1;
}

ssize_t send_after_failure(struct outgoing outgoing, int entry_errno)
{
    if (!is_failure(errno) || lookup_is_under_way())
        return -1;
    return retry(&(struct sending){.outgoing = outgoing}, errno, entry_errno);
}

static bool needs_slow_path(const struct outgoing *outgoing)
{
    if (!slow_path_may_apply(CALL_SEND))
        return false;
    struct destination destination;
    read_destination(outgoing, &destination);
    return slow_path_applies(&destination);
}

static ssize_t send_connected(struct sending *sending, int entry_errno)
{
    const struct outgoing *outgoing = &sending->outgoing;
    bool is_first_attempt = descriptor_is_watched(descriptor_find(outgoing->fd));
    if (!is_first_attempt && needs_slow_path(outgoing))
        return retry(sending, ATTEMPT_NOT_MADE, entry_errno);
    errno = entry_errno;
    int error = attempt(sending, &(struct fault){0});
    if (is_first_attempt && connection_after_first_io(outgoing->fd, sending->sent, sending->error))
        return SEND_STARTS_OVER;
    if (error != 0 ? error != ATTEMPT_VOID : slow_path_sees_successes())
        return retry(sending, error, entry_errno);
    if (error == 0)
        statistics_count_plain_send();
    if (error == 0 && breaker_kind_has_failed[CALL_SEND])
        breaker_note_success(health_key_of(outgoing));
    return sending->sent;
}

static void note_cork(int fd, bool is_corked)
{
    struct descriptor *descriptor = is_corked ? descriptor_claim(fd) : descriptor_find(fd);
    if (!descriptor || descriptor->is_corked == is_corked)
        return;
    descriptor->is_corked = is_corked;
    descriptor->has_notes = true;
}

/* The kernel answers a missing or empty list without looking at the socket. */
static bool lacks_list(const struct outgoing *outgoing)
{
    return outgoing->form != FORM_BYTES && (!outgoing->data || outgoing->count == 0);
}

ssize_t send_on_slow_path(struct outgoing outgoing)
{
    if (lookup_is_under_way() || lacks_list(&outgoing))
        return outgoing.transmit(&outgoing);
    int entry_errno = errno;
    runtime_do_chores();
    const struct descriptor *descriptor = descriptor_find(outgoing.fd);
    struct sending sending = {outgoing, .continues_datagram = descriptor && descriptor->is_corked};
    ssize_t sent;
    do {
        int error = connection_before_io(outgoing.fd, DIRECTION_SEND, outgoing.flags);
        if (error != 0) {
            errno = error;
            return -1;
        }
    } while ((sent = send_connected(&sending, entry_errno)) == SEND_STARTS_OVER);
    if (sent >= 0)
        note_cork(outgoing.fd, outgoing.flags & MSG_MORE);
    return sent;
}
