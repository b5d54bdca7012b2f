#include "shim/fd/outcome.h"

#include "shim/core/process.h"
#include "shim/fd/connection.h"
#include "shim/fd/first_attempt.h"
#include "shim/fd/real.h"
#include "shim/fd/relookup.h"
#include "shim/os/clock.h"
#include "shim/os/kernel.h"
#include "shim/os/signals.h"

#include <errno.h>
#include <limits.h>

struct waiter {
    int fd;
    bool is_connect;
    short direction;            /* POLLIN or POLLOUT */
    const struct iovec *pieces; /* of a send that could be part of an opening */
    size_t piece_count;
    int64_t timeout_ns;
    int64_t limit_ns;             /* SO_SNDTIMEO or SO_RCVTIMEO; 0 if it may not wait at all */
    int error_at_limit;           /* EAGAIN and the like */
    const sigset_t *program_mask; /* NULL if it may not wait at all */
    bool was_interrupted;

    uint64_t identity;
    int last_error;
    bool follows_name;
    short events;
    int64_t wake_ns;
    int result;
    size_t sent; /* of `pieces`, by the dial */
};

/* Another thread has ended the record while we slept. */
static int result_without_record(const struct waiter *waiter)
{
    if (waiter->identity == 0)
        return NOT_DIALLING;
    bool is_same = socket_identity(waiter->fd) == waiter->identity;
    /* The real call must not land on the number's next owner. */
    if (!waiter->is_connect)
        return is_same ? NOT_DIALLING : EBADF;
    if (is_same && socket_state(waiter->fd) == SOCKET_CONNECTED)
        return 0;
    return waiter->last_error != 0 ? waiter->last_error : ECONNABORTED;
}

static struct descriptor *visit_same_socket(struct waiter *waiter)
{
    const struct descriptor *descriptor = descriptor_find(waiter->fd);
    if (waiter->identity != 0 && descriptor && descriptor->identity != waiter->identity)
        return NULL;
    struct descriptor *connection = connection_visit(waiter->fd, (struct visit){0});
    if (connection) {
        waiter->identity = connection->identity;
        waiter->last_error = dial_call(connection->dial)->retry.error;
    }
    return connection;
}

static void look_name_up_again(struct waiter *waiter)
{
    struct descriptor *connection = waiter->program_mask ? visit_same_socket(waiter) : NULL;
    if (!connection)
        return;
    bool stays = dial_status(connection->dial).outcome != DIAL_CONNECTED;
    connection_leave(connection);
    if (stays)
        relookup_if_due(connection->dial, clock_now_ns(), waiter->program_mask);
}

/* Only what is there already: a reader asleep in the real call would take the reply to our PING. */
static bool may_read(const struct waiter *waiter, struct dial_status status)
{
    return (status.allowed & waiter->direction & POLLIN) && kernel_poll(waiter->fd, POLLIN, 0) != 0;
}

/* Ends the visit if it returns true. */
static bool take_result(struct waiter *waiter, struct descriptor *connection,
                        struct dial_status status)
{
    bool has_ended = status.outcome != DIAL_UNDER_WAY;
    if (waiter->is_connect && (has_ended || status.is_shown))
        waiter->result = connection_take_result(connection);
    else if (status.outcome == DIAL_FAILED && waiter->sent == 0)
        waiter->result = connection_take_error(connection);
    else if (has_ended || waiter->sent > 0 || may_read(waiter, status)) {
        waiter->result = NOT_DIALLING;
        connection_leave(connection);
    } else
        return false;
    return true;
}

/* Returns whether the waiter has its result. */
static bool look(struct waiter *waiter)
{
    struct descriptor *connection = visit_same_socket(waiter);
    if (!connection) {
        waiter->result = result_without_record(waiter);
        return true;
    }
    struct dial *dial = connection->dial;
    if (!waiter->was_interrupted)
        connection_advance(connection);
    int64_t now_ns = clock_now_ns();
    if (now_ns >= waiter->limit_ns && waiter->timeout_ns >= SHORTEST_OWN_TIMEOUT_NS)
        dial_time_out(dial, now_ns);

    if (!waiter->is_connect && (dial_status(dial).allowed & waiter->direction & POLLOUT)) {
        if (waiter->pieces)
            waiter->sent = dial_send(dial, waiter->pieces, waiter->piece_count, now_ns);
        else
            dial_stop_watching(dial, now_ns);
    }
    /* With nothing to send again, a receive does best to block in the kernel. */
    if (waiter->direction == POLLIN && waiter->program_mask && dial_status(dial).is_silent)
        dial_stop_watching(dial, now_ns);
    struct dial_status status = dial_status(dial);
    if (take_result(waiter, connection, status))
        return true;

    bool stops = waiter->was_interrupted || now_ns >= waiter->limit_ns;
    waiter->result = waiter->was_interrupted ? EINTR : waiter->error_at_limit;
    waiter->events = (short)(status.events | (status.allowed & waiter->direction & POLLIN));
    /* Another thread may close the socket or shut it down. */
    waiter->wake_ns =
        smaller(smaller(status.wake_ns, waiter->limit_ns), now_ns + signals_look_interval_ns());
    waiter->follows_name = dial_call(dial)->retry.policy.resolve_ns != OFF;
    /* The handshake goes on after EINTR or a time-out, and the program may poll for it next. */
    if (stops && waiter->is_connect && waiter->program_mask)
        dial_release(dial, now_ns);
    if (dial_call(dial)->retry.destination.is_unix && stops)
        connection_end(connection);
    else
        connection_leave(connection);
    return stops;
}

static int wait_for_result(struct waiter *waiter)
{
    /* Under a socket time-out, the kernel restarts no call. */
    enum restart restart = waiter->limit_ns == UNLIMITED ? RESTART_AS_HANDLER_ASKS : RESTART_NEVER;
    while (lock_enter()) {
        if (waiter->follows_name && !waiter->was_interrupted)
            look_name_up_again(waiter);
        bool has_result = look(waiter);
        lock_leave();
        if (has_result)
            return waiter->result;
        struct pollfd awaited = {waiter->events ? waiter->fd : -1, waiter->events, 0};
        waiter->was_interrupted =
            !signals_await(awaited, waiter->wake_ns, waiter->program_mask, restart);
    }
    return result_without_record(waiter);
}

/* Under the lock, because another thread's attempt sets O_NONBLOCK while it runs. */
static bool is_blocking(int fd)
{
    if (!lock_enter())
        return false;
    bool is_nonblocking = socket_is_nonblocking(fd);
    lock_leave();
    return !is_nonblocking;
}

/* The real call would start its time-out afresh, and miss a signal that came with the connection.
 */
static int wait_until_ready(const struct waiter *waiter)
{
    if (waiter->limit_ns == UNLIMITED)
        return signals_sleep_until(0, waiter->program_mask, RESTART_AS_HANDLER_ASKS) ? 0 : EINTR;
    if (!signals_await((struct pollfd){waiter->fd, waiter->direction, 0}, waiter->limit_ns,
                       waiter->program_mask, RESTART_NEVER))
        return EINTR;
    return kernel_poll(waiter->fd, waiter->direction, 0) != 0 ? 0 : EAGAIN;
}

static int get_result(struct waiter *waiter, bool may_wait)
{
    int saved_errno = errno;
    sigset_t program_mask;
    if (may_wait && is_blocking(waiter->fd)) {
        waiter->timeout_ns =
            socket_timeout_ns(waiter->fd, waiter->direction == POLLOUT ? SO_SNDTIMEO : SO_RCVTIMEO);
        waiter->limit_ns = capped_sum(clock_now_ns(), waiter->timeout_ns);
        waiter->program_mask = &program_mask;
        signals_hold(&program_mask);
    }
    int result = wait_for_result(waiter);
    if (waiter->program_mask) {
        if (result == NOT_DIALLING && !waiter->is_connect && waiter->identity != 0 &&
            waiter->sent == 0)
            result = wait_until_ready(waiter);
        signals_release(&program_mask);
    }
    waiter->program_mask = NULL;
    errno = saved_errno;
    return result;
}

int connection_finish_connect(int fd, int64_t started_ns, const sigset_t *program_mask)
{
    const struct descriptor *descriptor = descriptor_find(fd);
    /* On a unix socket the time-out only bounds the retries. */
    bool is_unix = descriptor->peer.any.sa_family == AF_UNSPEC;
    int64_t timeout_ns = is_unix ? UNLIMITED : socket_timeout_ns(fd, SO_SNDTIMEO);
    struct waiter waiter = {
        .fd = fd,
        .is_connect = true,
        .timeout_ns = timeout_ns,
        .limit_ns = capped_sum(started_ns, timeout_ns),
        .error_at_limit = EINPROGRESS,
        .program_mask = program_mask,
        .identity = descriptor->identity,
    };
    return wait_for_result(&waiter);
}

int connection_connect_again(int fd)
{
    struct waiter waiter = {
        .fd = fd, .is_connect = true, .direction = POLLOUT, .error_at_limit = EALREADY};
    return get_result(&waiter, true);
}

/*
 * The EAGAIN is ours, not the kernel's: a real call could land between another thread's disconnect
 * and its next connect, and raise SIGPIPE.
 */
int connection_before_receive(int fd, int flags)
{
    if (descriptor_watch(descriptor_find(fd)) != WATCH_DIALLING)
        return 0;
    struct waiter waiter = {.fd = fd, .direction = POLLIN, .error_at_limit = EAGAIN};
    int result = get_result(&waiter, !(flags & MSG_DONTWAIT));
    return result == NOT_DIALLING ? 0 : result;
}

ssize_t connection_before_send(const struct transfer *transfer)
{
    if (descriptor_watch(descriptor_find(transfer->fd)) != WATCH_DIALLING)
        return 0;
    struct waiter waiter = {.fd = transfer->fd, .direction = POLLOUT, .error_at_limit = EAGAIN};
    struct iovec bytes = {(void *)transfer->data, transfer->count};
    const struct msghdr *header = transfer->form == FORM_MESSAGE ? transfer_header(transfer) : NULL;
    waiter.pieces = transfer->form == FORM_BYTES            ? &bytes
                    : transfer->form == FORM_VECTOR         ? transfer->data
                    : header && header->msg_controllen == 0 ? header->msg_iov
                                                            : NULL;
    waiter.piece_count = transfer->form == FORM_BYTES ? 1
                         : header                     ? (size_t)header->msg_iovlen
                                                      : transfer->count;
    if ((transfer->flags & ~(MSG_NOSIGNAL | MSG_DONTWAIT | MSG_EOR)) ||
        waiter.piece_count > IOV_MAX ||
        !memory_is_readable(waiter.pieces, waiter.piece_count * sizeof bytes))
        waiter.pieces = NULL;

    int result = get_result(&waiter, !(transfer->flags & MSG_DONTWAIT));
    if (result == NOT_DIALLING || result == 0)
        return (ssize_t)waiter.sent;
    errno = result;
    return -1;
}

/* An empty result may be an empty request, or an error that another thread has taken. */
bool connection_after_first_io(int fd, ssize_t result, int error)
{
    struct descriptor *descriptor = descriptor_find(fd);
    if (result > 0)
        first_attempt_succeeded(descriptor);
    error = result < 0 ? error : 0;
    if (result > 0 || error == EAGAIN || error == EINTR || !descriptor_is_watched(descriptor) ||
        !lock_enter())
        return false;
    struct descriptor *connection = connection_visit(fd, (struct visit){.consumed_error = error});
    if (connection && dial_status(connection->dial).is_shown) {
        dial_stop_watching(connection->dial, clock_now_ns());
        connection_leave(connection);
        connection = NULL;
    }
    /* If the failure is our parent's to retry, this call has had its answer. */
    const struct call *call = connection ? dial_call(connection->dial) : NULL;
    bool is_ours = call && call->retry.attempts > 0;
    bool starts_over = is_ours && call->retry.error != 0;
    if (call && !is_ours && call->retry.error != 0)
        connection_end(connection);
    else if (connection)
        connection_leave(connection);
    lock_leave();
    return starts_over;
}
