#include "shim/fd/connect.h"

#include "shim/core/known_names.h"
#include "shim/core/process.h"
#include "shim/core/runtime.h"
#include "shim/core/statistics.h"
#include "shim/fd/blocking.h"
#include "shim/fd/connection.h"
#include "shim/fd/connection_calls.h"
#include "shim/fd/epoll_sets.h"
#include "shim/fd/outcome.h"
#include "shim/fd/real.h"
#include "shim/os/clock.h"
#include "shim/os/kernel.h"
#include "shim/os/signals.h"
#include "shim/os/socket.h"

#include <errno.h>
#include <string.h>

struct unix_connect {
    int fd;
    const struct sockaddr *address;
    socklen_t length;
};

static int attempt(void *context, const struct fault *fault)
{
    const struct unix_connect *request = context;
    if (fault->failure != 0)
        return fault->failure;
    return REAL(connect)(request->fd, request->address, request->length) == 0 ? 0 : errno;
}

static bool can_fail_with(void *context, int failure)
{
    (void)context;
    return failure != FAILURE_HANG;
}

/* Returns the error, or 0. */
static int connect_unix(int fd, const struct sockaddr *address, socklen_t length,
                        const struct destination *destination)
{
    struct unix_connect request = {fd, address, length};
    int type = kernel_option(fd, SOL_SOCKET, SO_TYPE);
    if (type != SOCK_STREAM && type != SOCK_SEQPACKET)
        return attempt(&request, &(struct fault){0});
    struct blocking_call blocking = {
        .call.retry = {.destination = *destination, .started_ns = clock_now_ns()},
        .traits.is_nonblocking = socket_is_nonblocking(fd),
        .fd = fd,
        .attempt = attempt,
        .can_fail_with = can_fail_with,
        .context = &request,
    };
    int error = blocking_run(&blocking, ATTEMPT_NOT_MADE);
    return error != 0 && blocking.was_interrupted && !blocking.traits.is_nonblocking ? EINTR
                                                                                     : error;
}

struct connecting {
    int fd;
    const struct sockaddr *address;
    socklen_t length;
    struct descriptor *descriptor;
    struct connect_request request;
    struct destination destination;
};

static int connect_once(const struct connecting *connecting)
{
    return REAL(connect)(connecting->fd, connecting->address, connecting->length) == 0 ? 0 : errno;
}

static bool read_destination(struct connecting *connecting)
{
    struct destination *destination = &connecting->destination;
    destination_init(destination, CALL_CONNECT);
    if (!destination_set_sockaddr(destination, connecting->address, connecting->length))
        return false;
    memcpy(&connecting->request.peer, (const void *)connecting->address,
           (size_t)smaller(connecting->length, sizeof connecting->request.peer));
    known_names_recall(destination, connecting->request.name_hint);
    return true;
}

/* The notes may be about an earlier socket with this number, so the kernel has to agree. */
static void read_tuning(struct connecting *connecting)
{
    const struct descriptor *descriptor = connecting->descriptor;
    struct tuning *tuning = &connecting->request.tuning;
    if (descriptor->is_bound_to_any_port)
        tuning->bound_port = tuning_read_port(connecting->fd);
    for (enum tuned_option option = 0; option < TUNED_OPTION_COUNT; option++) {
        int chosen = descriptor->chosen_options[option];
        if (chosen != 0 && chosen == tuning_read_option(connecting->fd, option))
            tuning->options[option] = chosen;
    }
}

/* What connect says now that the dial has begun. It ends the visit. */
static int first_answer(struct connection *connection)
{
    struct dial *dial = &connection->dial;
    if (!dial_has_ended(dial) || !(dial->is_held || dial->answers_at_once)) {
        connection_leave(connection);
        return EINPROGRESS;
    }
    return connection_take_result(connection);
}

/* Returns NOT_DIALLING to stand aside. `must_wait` says whether a blocking connect goes on. */
static int begin_dial(const struct connecting *connecting, int error, bool *must_wait)
{
    struct connection *connection =
        connection_create(connecting->fd, &connecting->request, error != 0);
    if (!connection)
        return NOT_DIALLING;
    bool is_held = error != EINPROGRESS && !socket_is_nonblocking(connecting->fd);
    connection->dial.is_held = is_held;
    connection->dial.answers_at_once = true;
    if (error == ATTEMPT_NOT_MADE)
        dial_start(&connection->dial, clock_now_ns());
    else
        dial_adopt(&connection->dial, error, clock_now_ns());
    *must_wait = is_held && !dial_has_ended(&connection->dial);
    return first_answer(connection);
}

/* Goes on from a first attempt that gave `error`, or makes it. NOT_DIALLING to stand aside. */
__attribute__((noinline)) static int dial(const struct connecting *connecting, int error)
{
    sigset_t program_mask;
    bool must_wait = false;
    int result = NOT_DIALLING;
    signals_hold(&program_mask);
    if (lock_enter()) {
        result = begin_dial(connecting, error, &must_wait);
        lock_leave();
    }
    if (must_wait)
        result = connection_finish_connect(
            connecting->fd, stopwatch_started_ns(connecting->request.stopwatch), &program_mask);
    signals_release(&program_mask);
    return result;
}

static void note_success(const struct connecting *connecting, int error)
{
    if (slow_path_sees_successes())
        dial(connecting, error);
    else
        call_count_plain_success(&connecting->destination, connecting->request.stopwatch);
}

/* On loopback the outcome is there already, and some programs act before they wait. */
static void look_once(const struct connecting *connecting)
{
    enum socket_state state = socket_state(connecting->fd);
    if (state == SOCKET_CONNECTED) {
        note_success(connecting, EINPROGRESS);
        descriptor_set_idle_watch(descriptor_claim(connecting->fd), WATCH_CONNECTED_LATE);
    } else if (state == SOCKET_CONNECTING && !slow_path_sees_successes())
        first_attempt_begin(connecting->fd, &connecting->request, &connecting->destination);
    else if (state != SOCKET_NOT_TCP)
        dial(connecting, EINPROGRESS);
}

static bool is_stream(int fd, const struct descriptor *descriptor)
{
    return (descriptor && descriptor->is_stream) ||
           kernel_option(fd, SOL_SOCKET, SO_TYPE) == SOCK_STREAM;
}

/* Programs such as Ruby confirm a non-blocking connect with a second one, which is no new call. */
static void note_connected(const struct connecting *connecting)
{
    struct descriptor *descriptor = descriptor_claim(connecting->fd);
    bool is_confirmation = descriptor_watch(descriptor) == WATCH_CONNECTED_LATE;
    if (!is_confirmation && connecting->destination.has_address &&
        is_stream(connecting->fd, descriptor))
        note_success(connecting, 0);
    descriptor_set_idle_watch(descriptor, WATCH_CONNECTED);
}

/* These are about the arguments, or about an earlier connect: the address may not be readable. */
static bool is_misuse(int error)
{
    static const int misuses[] = {EBADF,    ENOTSOCK, EFAULT,       EINVAL, EAFNOSUPPORT,
                                  EALREADY, EISCONN,  ECONNABORTED, 0};
    return error != 0 && error != EINPROGRESS && error_is_among(error, misuses);
}

static int connect_plainly(struct connecting *connecting)
{
    int error = connect_once(connecting);
    if (is_misuse(error) || !read_destination(connecting))
        return error;
    if (error == 0)
        note_connected(connecting);
    else if (!connecting->destination.has_address)
        return error;
    else if (error == EINPROGRESS || error == EINTR)
        look_once(connecting);
    else if (socket_state(connecting->fd) == SOCKET_CLOSED) {
        int result = dial(connecting, error);
        return result == NOT_DIALLING ? error : result;
    }
    return error;
}

/*
 * Besides what the settings ask for, a socket that another thread already waits on needs care: that
 * thread would see a refusal before we did.
 */
static int connect_on_slow_path(struct connecting *connecting)
{
    const struct descriptor *descriptor = connecting->descriptor;
    bool is_waited_on = descriptor && descriptor->has_notes &&
                        epoll_waiters_of(descriptor) == WAITERS_OTHER_THREADS;
    if ((!is_waited_on && !slow_path_may_apply(CALL_CONNECT)) || !read_destination(connecting))
        return NOT_DIALLING;
    bool is_unix = connecting->destination.is_unix;
    if ((is_unix || !is_waited_on) && !slow_path_applies(&connecting->destination))
        return NOT_DIALLING;
    if (is_unix) {
        int error = connect_unix(connecting->fd, connecting->address, connecting->length,
                                 &connecting->destination);
        if (error == 0)
            descriptor_set_idle_watch(descriptor_claim(connecting->fd), WATCH_CONNECTED);
        return error;
    }
    return socket_state(connecting->fd) == SOCKET_CLOSED ? dial(connecting, ATTEMPT_NOT_MADE)
                                                         : NOT_DIALLING;
}

static int connect_again(const struct connecting *connecting)
{
    sa_family_t family;
    if (!connecting->address || connecting->length < sizeof family)
        return connect_once(connecting);
    memcpy(&family, (const void *)connecting->address, sizeof family);
    if (family != AF_UNSPEC)
        return connection_connect_again(connecting->fd);
    connection_before_abort(connecting->fd, ABORT_DISCONNECT);
    return connect_once(connecting);
}

int connect_with_retries(int fd, const struct sockaddr *address, socklen_t length)
{
    int entry_errno = errno;
    runtime_do_chores();
    struct connecting connecting;
    connecting.fd = fd;
    connecting.address = address;
    connecting.length = length;
    connecting.descriptor = descriptor_find(fd);
    connecting.request =
        (struct connect_request){.stopwatch = stopwatch_start(), .name_hint = known_names_hint};
    int error =
        descriptor_is_watched(connecting.descriptor) ? connect_again(&connecting) : NOT_DIALLING;
    if (error == NOT_DIALLING && connecting.descriptor && connecting.descriptor->has_notes)
        read_tuning(&connecting);
    if (error == NOT_DIALLING)
        error = connect_on_slow_path(&connecting);
    if (error == NOT_DIALLING)
        error = connect_plainly(&connecting);
    errno = error == 0 ? entry_errno : error;
    return error == 0 ? 0 : -1;
}
