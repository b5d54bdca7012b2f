#include "shim/connect.h"

#include "shim/blocking.h"
#include "shim/connect_unix.h"
#include "shim/epoll_index.h"
#include "shim/first_attempt.h"
#include "shim/known_names.h"
#include "shim/pending_calls.h"
#include "shim/pending_outcome.h"
#include "shim/real.h"
#include "shim/runtime/clock.h"
#include "shim/runtime/kernel.h"
#include "shim/runtime/ledger.h"
#include "shim/runtime/lock.h"
#include "shim/runtime/runtime.h"
#include "shim/runtime/signals.h"

#include <errno.h>
#include <string.h>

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
    memcpy(&connecting->request.target, (const void *)connecting->address,
           (size_t)smaller(connecting->length, sizeof connecting->request.target));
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
static int first_answer(struct pending *pending)
{
    struct dial *dial = &pending->dial;
    if (!dial_has_ended(dial) || !(dial->is_held || dial->answers_at_once)) {
        pending_leave(pending);
        return EINPROGRESS;
    }
    return pending_take_result(pending);
}

/* Returns NOT_PENDING to stand aside. `must_wait` says whether a blocking connect goes on. */
static int begin_dial(const struct connecting *connecting, int error, bool *must_wait)
{
    struct pending *pending = pending_create(connecting->fd, &connecting->request, error != 0);
    if (!pending)
        return NOT_PENDING;
    bool is_held = error != EINPROGRESS && !socket_is_nonblocking(connecting->fd);
    pending->dial.is_held = is_held;
    pending->dial.answers_at_once = true;
    if (error == ATTEMPT_NOT_MADE)
        dial_start(&pending->dial, clock_now_ns());
    else
        dial_adopt(&pending->dial, error, clock_now_ns());
    *must_wait = is_held && !dial_has_ended(&pending->dial);
    return first_answer(pending);
}

/* Goes on from a first attempt that gave `error`, or makes it. NOT_PENDING to stand aside. */
__attribute__((noinline)) static int dial(const struct connecting *connecting, int error)
{
    sigset_t program_mask;
    bool must_wait = false;
    int result = NOT_PENDING;
    signals_hold(&program_mask);
    if (lock_enter()) {
        result = begin_dial(connecting, error, &must_wait);
        lock_leave();
    }
    if (must_wait)
        result = pending_finish_connect(
            connecting->fd, stopwatch_started_ns(connecting->request.stopwatch), &program_mask);
    signals_release(&program_mask);
    return result;
}

static void note_success(const struct connecting *connecting, int error)
{
    if (care_observes_successes())
        dial(connecting, error);
    else
        ledger_count_plain_success(&connecting->destination, connecting->request.stopwatch);
}

/* On loopback the outcome is there already, and some programs act before they wait. */
static void look_once(const struct connecting *connecting)
{
    enum socket_state state = socket_state(connecting->fd);
    if (state == SOCKET_CONNECTED) {
        note_success(connecting, EINPROGRESS);
        descriptor_set_idle_watch(descriptor_claim(connecting->fd), WATCH_CONNECTED_LATE);
    } else if (state == SOCKET_CONNECTING && !care_observes_successes())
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
        return result == NOT_PENDING ? error : result;
    }
    return error;
}

/*
 * Besides what the settings ask for, a socket that another thread already waits on needs care: that
 * thread would see a refusal before we did.
 */
static int connect_with_care(struct connecting *connecting)
{
    const struct descriptor *descriptor = connecting->descriptor;
    bool is_waited_on = descriptor && descriptor->has_notes &&
                        epoll_waiters_of(descriptor) == WAITERS_OTHER_THREADS;
    if ((!is_waited_on && !care_may_be_needed(CALL_CONNECT)) || !read_destination(connecting))
        return NOT_PENDING;
    bool is_unix = connecting->destination.is_unix;
    if ((is_unix || !is_waited_on) && !care_is_needed(&connecting->destination))
        return NOT_PENDING;
    if (is_unix) {
        int error = connect_unix(connecting->fd, connecting->address, connecting->length,
                                 &connecting->destination);
        if (error == 0)
            descriptor_set_idle_watch(descriptor_claim(connecting->fd), WATCH_CONNECTED);
        return error;
    }
    return socket_state(connecting->fd) == SOCKET_CLOSED ? dial(connecting, ATTEMPT_NOT_MADE)
                                                         : NOT_PENDING;
}

static int connect_again(const struct connecting *connecting)
{
    sa_family_t family;
    if (!connecting->address || connecting->length < sizeof family)
        return connect_once(connecting);
    memcpy(&family, (const void *)connecting->address, sizeof family);
    if (family != AF_UNSPEC)
        return pending_connect_again(connecting->fd);
    pending_before_abort(connecting->fd, ABORT_DISCONNECT);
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
        descriptor_is_watched(connecting.descriptor) ? connect_again(&connecting) : NOT_PENDING;
    if (error == NOT_PENDING && connecting.descriptor && connecting.descriptor->has_notes)
        read_tuning(&connecting);
    if (error == NOT_PENDING)
        error = connect_with_care(&connecting);
    if (error == NOT_PENDING)
        error = connect_plainly(&connecting);
    errno = error == 0 ? entry_errno : error;
    return error == 0 ? 0 : -1;
}
