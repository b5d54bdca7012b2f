#include "shim/fd/send.h"

#include "shim/core/known_names.h"
#include "shim/core/runtime.h"
#include "shim/fd/blocking.h"
#include "shim/fd/connection_calls.h"
#include "shim/fd/lookup.h"
#include "shim/fd/outcome.h"
#include "shim/fd/real.h"
#include "shim/fd/stream.h"
#include "shim/os/clock.h"
#include "shim/os/kernel.h"
#include "shim/os/signals.h"
#include "shim/os/socket.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <string.h>

/* In place of a result: the connect beneath has failed, and is being retried. */
enum {
    SEND_STARTS_OVER = -2
};

struct sending {
    struct transfer transfer;
    bool continues_datagram; /* its earlier pieces were sent with MSG_MORE */
    bool is_stream;
    struct strike strike;
    ssize_t sent;
    int error;
};

/* A send that would block has not failed, and one with bad arguments is not about the network. */
static bool is_failure(int error)
{
    static const int others[] = {EAGAIN, EINTR, EINPROGRESS, EBADF, ENOTSOCK, EFAULT, EINVAL, 0};
    return !error_is_among(error, others);
}

static void read_connected_peer(int fd, struct destination *peer)
{
    struct sockaddr_storage address;
    socklen_t length = sizeof address;
    const struct descriptor *descriptor = descriptor_find(fd);
    const struct link *link = descriptor ? descriptor->stream.link : NULL;
    if (REAL(getpeername)(fd, (struct sockaddr *)&address, &length) == 0)
        destination_set_sockaddr(peer, (struct sockaddr *)&address, length);
    else if (link) /* a fault has cut it */
        *peer = link->route.peer;
}

static void read_destination(const struct transfer *transfer, struct destination *destination)
{
    const struct descriptor *descriptor = descriptor_find(transfer->fd);
    const struct link *link = descriptor ? descriptor->stream.link : NULL;
    if (link && link->route.is_accepted) {
        *destination = link->route.local;
        return;
    }
    if (!transfer_read_peer(transfer, destination))
        read_connected_peer(transfer->fd, destination);
    known_names_recall(destination, known_names_hint);
}

/*
 * Each peer has a breaker of its own, so that one that is unreachable stops costing time while the
 * others succeed. A connected socket remembers its peer, which spares each success a system call.
 */
static uint64_t health_key_of(const struct transfer *transfer, bool has_failed)
{
    struct destination peer;
    if (transfer_read_peer(transfer, &peer))
        return destination_key(&peer);
    struct descriptor *descriptor = descriptor_claim(transfer->fd);
    uint64_t key = descriptor && !has_failed ? descriptor->stream.peer_key : 0;
    if (key != 0)
        return key;
    int saved_errno = errno;
    read_connected_peer(transfer->fd, &peer);
    key = destination_key(&peer);
    /* The far end of a socket pair has no name but this one's. */
    if (!peer.has_address && !peer.name[0])
        key = hash_mix(key, socket_identity(transfer->fd)) | 1;
    if (descriptor) {
        descriptor->stream.peer_key = key;
        descriptor->has_rare_notes = true;
    }
    errno = saved_errno;
    return key;
}

/* A failed corked send discards its earlier pieces; the others may have queued their data. */
static bool is_unrepeatable(const struct sending *sending)
{
    int fd = sending->transfer.fd;
    if (sending->transfer.flags & (MSG_MORE | MSG_ZEROCOPY | MSG_FASTOPEN))
        return true;
    if (sending->is_stream)
        return kernel_option(fd, IPPROTO_TCP, TCP_CORK) ||
               kernel_option(fd, IPPROTO_TCP, TCP_FASTOPEN_CONNECT);
    return sending->continues_datagram || kernel_option(fd, IPPROTO_UDP, UDP_CORK);
}

/* Sends draw their faults themselves, without the lock. */
static int attempt(void *context, const struct fault *unused)
{
    (void)unused;
    struct sending *sending = context;
    sending->sent = stream_transfer(&sending->transfer, &sending->strike);
    sending->error = sending->sent >= 0 ? 0 : errno;
    bool is_made_up = sending->strike.fault.failure != 0;
    return is_made_up || is_failure(sending->error) ? sending->error : ATTEMPT_VOID;
}

/* Goes on from an attempt that ended with `error`. */
__attribute__((noinline)) static ssize_t retry(struct sending *sending, int error, int entry_errno)
{
    const struct transfer *transfer = &sending->transfer;
    int type = kernel_option(transfer->fd, SOL_SOCKET, SO_TYPE);
    sending->is_stream = type == SOCK_STREAM;
    struct blocking_call blocking = {
        .call.retry.circumstances = {.is_stream = sending->is_stream,
                                     .is_unrepeatable = is_unrepeatable(sending)},
        .call.retry.started_ns = clock_now_ns(),
        .call.health_key = health_key_of(transfer, error != 0),
        .traits.is_udp = kernel_option(transfer->fd, SOL_SOCKET, SO_PROTOCOL) == IPPROTO_UDP,
        .traits.is_nonblocking =
            (transfer->flags & MSG_DONTWAIT) || socket_is_nonblocking(transfer->fd),
        .fd = transfer->fd,
        .entry_errno = entry_errno,
        .attempt = attempt,
        .context = sending,
        .strike = &sending->strike,
    };
    sending->strike.is_for_caller = true;
    read_destination(transfer, &blocking.call.retry.destination);
    /* A write can be to a file that has taken the number of a socket that was closed unseen. */
    if (type != 0)
        error = blocking_run(&blocking, error);
    errno = error == 0 ? entry_errno : error == ATTEMPT_VOID ? sending->error : error;
    return error == 0 ? sending->sent : -1;
}

ssize_t send_after_failure(struct transfer transfer, int entry_errno)
{
    if (!is_failure(errno) || lookup_is_under_way())
        return -1;
    return retry(&(struct sending){.transfer = transfer}, errno, entry_errno);
}

static ssize_t send_connected(struct sending *sending, int entry_errno)
{
    const struct transfer *transfer = &sending->transfer;
    bool is_first_attempt = descriptor_is_watched(descriptor_find(transfer->fd));
    sending->strike = (struct strike){.is_for_caller = slow_path_sees_successes()};
    errno = entry_errno;
    int error = attempt(sending, NULL);
    if (is_first_attempt && connection_after_first_io(transfer->fd, sending->sent, sending->error))
        return SEND_STARTS_OVER;
    bool is_counted = sending->strike.is_counted;
    if (!is_counted && (error != 0 ? error != ATTEMPT_VOID : sending->strike.is_for_caller))
        return retry(sending, error, entry_errno);
    if (error == 0 && !is_counted)
        send_note_success(transfer->fd);
    if (error == 0 && breaker_has_seen_failure(CALL_SEND))
        breaker_note_success(health_key_of(transfer, false));
    return sending->sent;
}

static void note_cork(int fd, bool is_corked)
{
    struct descriptor *descriptor = is_corked ? descriptor_claim(fd) : descriptor_find(fd);
    if (!descriptor || descriptor->is_corked == is_corked)
        return;
    descriptor->is_corked = is_corked;
    descriptor->has_rare_notes = true;
}

/* The kernel answers a missing or empty list without looking at the socket. */
static bool lacks_list(const struct transfer *transfer)
{
    return transfer->form != FORM_BYTES && transfer->form != FORM_FILE &&
           (!transfer->data || transfer->count == 0);
}

ssize_t send_on_slow_path(struct transfer transfer)
{
    if (lookup_is_under_way() || lacks_list(&transfer))
        return transfer.move(&transfer);
    int entry_errno = errno;
    if (links_may_exist())
        links_do_chores();
    const struct descriptor *descriptor = descriptor_find(transfer.fd);
    struct sending sending = {transfer, .continues_datagram = descriptor && descriptor->is_corked};
    ssize_t sent;
    do {
        sent = connection_before_send(&transfer);
        if (sent > 0)
            send_note_success(transfer.fd);
        if (sent != 0)
            return sent;
    } while ((sent = send_connected(&sending, entry_errno)) == SEND_STARTS_OVER);
    if (sent >= 0)
        note_cork(transfer.fd, transfer.flags & MSG_MORE);
    return sent;
}

ssize_t send_if_covered(struct transfer transfer)
{
    if (descriptor_is_connection(descriptor_find(transfer.fd)))
        links_do_chores();
    const struct link *link = link_of(transfer.fd);
    return link && link_takes_file_calls(link) ? send_on_slow_path(transfer)
                                               : transfer.move(&transfer);
}

/* The lengths are cut to an int's width, because musl pads them with whatever was there. */
static void hand_over_rights_in(const struct msghdr *header)
{
    const char *control = header->msg_control;
    size_t size = (unsigned)header->msg_controllen;
    if (!control || !memory_is_readable(control, size))
        return;
    struct cmsghdr item;
    for (size_t at = 0, length; at + sizeof item <= size; at += CMSG_ALIGN(length)) {
        memcpy(&item, control + at, sizeof item);
        length = (unsigned)item.cmsg_len;
        if (length < sizeof item || length > size - at)
            return;
        bool has_rights = item.cmsg_level == SOL_SOCKET && item.cmsg_type == SCM_RIGHTS;
        for (size_t place = CMSG_LEN(0); has_rights && place + sizeof(int) <= length;
             place += sizeof(int)) {
            int fd;
            memcpy(&fd, control + at + place, sizeof fd);
            connection_hand_over(fd);
        }
    }
}

void send_hand_over_rights(struct transfer transfer)
{
    /* Only a unix socket carries any, and looking at a header may take a system call. */
    const struct descriptor *carrier = descriptor_find(transfer.fd);
    sa_family_t family = descriptor_watch(carrier) != WATCH_NONE ? carrier->peer.any.sa_family : 0;
    if (family == AF_INET || family == AF_INET6)
        return;
    for (const struct msghdr *header; (header = transfer_header(&transfer)); transfer.count--) {
        hand_over_rights_in(header);
        if (transfer.form != FORM_MESSAGES)
            return;
        transfer.data = (const struct mmsghdr *)transfer.data + 1;
    }
}
