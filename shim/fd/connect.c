#include "shim/fd/connect.h"

#include "shim/core/hint.h"
#include "shim/core/known_names.h"
#include "shim/core/process.h"
#include "shim/core/ready_check.h"
#include "shim/core/runtime.h"
#include "shim/core/shared_state.h"
#include "shim/core/stand_ins.h"
#include "shim/fd/connection.h"
#include "shim/fd/connection_calls.h"
#include "shim/fd/epoll_sets.h"
#include "shim/fd/first_attempt.h"
#include "shim/fd/link.h"
#include "shim/fd/outcome.h"
#include "shim/fd/real.h"
#include "shim/os/clock.h"
#include "shim/os/kernel.h"
#include "shim/os/signals.h"
#include "shim/os/socket.h"

#include <errno.h>
#include <string.h>

struct connecting {
    int fd;
    const struct sockaddr *address;
    socklen_t length;
    struct descriptor *descriptor;
    union inet_sockaddr peer;
    struct connect_request request;
    struct destination destination;
    struct repeat_key repeat_key;
};

static int connect_once(const struct connecting *connecting)
{
    return REAL(connect)(connecting->fd, connecting->address, connecting->length) == 0 ? 0 : errno;
}

/* The kernel must have read the address. False unless it is a whole IPv4 or IPv6 one. */
ALWAYS_INLINE bool read_peer(struct connecting *connecting)
{
    union inet_sockaddr *peer = &connecting->peer;
    const void *address = connecting->address;
    *peer = (union inet_sockaddr){.in6 = {0}};
    if (unlikely(connecting->length < sizeof peer->in4))
        return false;
    memcpy(peer, address, sizeof peer->in4);
    if (likely(peer->any.sa_family == AF_INET))
        return true;
    bool is_ipv6 = peer->any.sa_family == AF_INET6;
    memset(peer, 0, sizeof *peer);
    memcpy(peer, address, is_ipv6 ? (size_t)smaller(connecting->length, sizeof *peer) : 0);
    return is_ipv6;
}

static bool read_destination(struct connecting *connecting)
{
    struct destination *destination = &connecting->destination;
    destination_init(destination, CALL_CONNECT);
    if (!destination_set_sockaddr(destination, connecting->address, connecting->length))
        return false;
    known_names_recall(destination, connecting->request.name_hint);
    return true;
}

static void note_connect(const struct connecting *connecting)
{
    stand_ins_note_connect(&connecting->destination, connecting->request.thread,
                           connecting->request.stopwatch);
}

/* The notes may be about an earlier socket with this number, so the kernel has to agree. */
static void read_tuning(struct connecting *connecting)
{
    const struct descriptor *descriptor = connecting->descriptor;
    struct tuning *tuning = &connecting->request.tuning;
    /* A fresh port escapes a stale NAT entry, so it is kept only for a program that knows it. */
    if (descriptor->port_was_read)
        tuning->bound_port = tuning_read_port(connecting->fd);
    for (enum tuned_option option = 0; option < TUNED_OPTION_COUNT; option++) {
        int chosen = descriptor->chosen_options[option];
        if (chosen != 0 && chosen == tuning_read_option(connecting->fd, option))
            tuning->options[option] = chosen;
    }
}

/*
 * Goes on from a first attempt that gave `*error`, or with NULL makes it. Returns NOT_DIALLING to
 * stand aside.
 */
__attribute__((noinline)) static int dial(const struct connecting *connecting, const int *error)
{
    int fd = connecting->fd;
    int result = NOT_DIALLING;
    bool must_wait = false;
    sigset_t program_mask;
    signals_hold(&program_mask);
    if (lock_enter()) {
        /* A unix socket has no "in progress" state, so even a non-blocking connect waits. */
        bool blocks = connecting->destination.is_unix ||
                      (!(error && *error == EINPROGRESS) && !socket_is_nonblocking(fd));
        struct descriptor *connection = connection_create(
            (struct dial_request){fd, connecting->address, connecting->length,
                                  .caller = blocks ? CALLER_BLOCKED : CALLER_IN_CONNECT},
            &connecting->request);
        if (connection) {
            if (error)
                dial_adopt(connection->dial, *error, clock_now_ns());
            else
                dial_start(connection->dial, clock_now_ns());
            struct dial_status status = dial_status(connection->dial);
            bool has_answer =
                (status.outcome != DIAL_UNDER_WAY || status.is_shown) && status.is_held;
            must_wait = blocks && !has_answer;
            result = has_answer ? connection_take_result(connection) : EINPROGRESS;
            if (!has_answer)
                connection_leave(connection);
        }
        lock_leave();
    }
    if (must_wait)
        result = connection_finish_connect(fd, stopwatch_started_ns(connecting->request.stopwatch),
                                           &program_mask);
    signals_release(&program_mask);
    return result;
}

ALWAYS_INLINE void keep_peer(const struct connecting *connecting, enum watch watch)
{
    struct descriptor *descriptor = descriptor_claim(connecting->fd);
    if (unlikely(!descriptor) || descriptor_is_watched(descriptor))
        return;
    descriptor->peer = connecting->peer;
    descriptor_set_idle_watch(descriptor, watch);
}

static bool is_stream(int fd, const struct descriptor *descriptor)
{
    return (descriptor && descriptor->is_stream) ||
           kernel_option(fd, SOL_SOCKET, SO_TYPE) == SOCK_STREAM;
}

/* These are about the arguments, or about an earlier connect: the address may not be readable. */
static bool is_misuse(int error)
{
    static const int misuses[] = {EBADF,    ENOTSOCK, EFAULT,       EINVAL, EAFNOSUPPORT,
                                  EALREADY, EISCONN,  ECONNABORTED, 0};
    return error != 0 && error != EINPROGRESS && error_is_among(error, misuses);
}

/* Whether even a first attempt that goes well needs a dial: to be seen, or to be checked. */
static bool is_followed(const struct destination *destination)
{
    return slow_path_sees_successes() || ready_check_is_wanted(destination);
}

static void allow_repeats(const struct connecting *connecting)
{
    if (!hand_overs_are_watched(connecting->request.stopwatch))
        repeat_remember(connecting->repeat_key, call_tally_for(&connecting->destination));
}

static int note_connected(const struct connecting *connecting)
{
    struct descriptor *descriptor = descriptor_claim(connecting->fd);
    const struct destination *destination = &connecting->destination;
    /* Programs such as Ruby confirm a non-blocking connect with a second one: no new call. */
    if (descriptor_watch(descriptor) != WATCH_CONNECTED_LATE && destination->has_address &&
        is_stream(connecting->fd, descriptor)) {
        note_connect(connecting);
        int result = NOT_DIALLING;
        if (is_followed(destination))
            result = dial(connecting, &(int){0});
        else
            allow_repeats(connecting);
        if (result != NOT_DIALLING)
            return result;
        call_count_plain_success(destination, connecting->request.stopwatch);
    } else if (destination->is_unix)
        hint_forget();
    keep_peer(connecting, WATCH_CONNECTED);
    return 0;
}

/*
 * On loopback the outcome is there already, and some programs act before they wait. Where connects
 * have been going well, though, we look only when the program does.
 */
static void note_under_way(const struct connecting *connecting)
{
    int fd = connecting->fd;
    const struct destination *destination = &connecting->destination;
    bool is_trusted = destination_is_trusted(destination);
    enum socket_state state = is_trusted ? SOCKET_CONNECTING : socket_state(fd);
    if (state == SOCKET_NOT_TCP)
        return;
    note_connect(connecting);
    if (state == SOCKET_CLOSED || is_followed(destination)) {
        dial(connecting, &(int){EINPROGRESS});
        return;
    }
    if (state == SOCKET_CONNECTING) {
        first_attempt_begin(fd, descriptor_claim(fd), &connecting->peer, &connecting->request,
                            call_tally_for(destination), is_trusted ? 0 : socket_identity(fd));
        shared_state_flush_now_and_then(connecting->request.stopwatch);
    } else {
        call_count_plain_success(destination, connecting->request.stopwatch);
        keep_peer(connecting, WATCH_CONNECTED_LATE);
    }
    if (is_trusted)
        allow_repeats(connecting);
    else
        destination_consider_trust(destination, fd, &connecting->peer);
}

/* Goes on from the program's own call, which gave `error`. */
__attribute__((noinline)) static int follow_up(struct connecting *connecting, int error)
{
    if (is_misuse(error))
        return error;
    read_peer(connecting);
    connecting->repeat_key = repeat_key_of(&connecting->peer, &connecting->request, error != 0);
    if (!read_destination(connecting))
        return error;
    if (error == 0)
        return note_connected(connecting);
    bool goes_on = error == EINPROGRESS || error == EINTR;
    if (connecting->destination.is_unix) {
        if (!goes_on)
            hint_note_failure(&connecting->destination, error);
    } else if (goes_on)
        note_under_way(connecting);
    else if (socket_state(connecting->fd) == SOCKET_CLOSED) {
        note_connect(connecting);
        int result = dial(connecting, &error);
        return result == NOT_DIALLING ? error : result;
    }
    return error;
}

/*
 * Besides what the settings ask for, a socket that another thread already waits on needs a dial
 * from the start: that thread would see a refusal before we did.
 */
static int connect_on_slow_path(struct connecting *connecting)
{
    const struct descriptor *descriptor = connecting->descriptor;
    bool is_waited_on = descriptor && epoll_waiters_of(descriptor) == WAITERS_OTHER_THREADS;
    if ((!is_waited_on && !slow_path_may_apply(CALL_CONNECT)) ||
        !memory_is_readable(connecting->address, connecting->length) ||
        !read_destination(connecting))
        return NOT_DIALLING;

    bool is_unix = connecting->destination.is_unix;
    if ((is_unix || !is_waited_on) && !slow_path_applies(&connecting->destination))
        return NOT_DIALLING;
    if (is_unix) {
        /* The dial also ends well when the server has only a full backlog, to be waited for. */
        int result = dial(connecting, NULL);
        return result == 0 && !socket_has_peer(connecting->fd) ? NOT_DIALLING : result;
    }
    if (socket_state(connecting->fd) != SOCKET_CLOSED)
        return NOT_DIALLING;
    note_connect(connecting);
    return dial(connecting, NULL);
}

static int connect_again(const struct connecting *connecting)
{
    sa_family_t family;
    if (connecting->length < sizeof family ||
        !memory_is_readable(connecting->address, connecting->length))
        return connect_once(connecting);
    memcpy(&family, (const void *)connecting->address, sizeof family);
    if (family != AF_UNSPEC)
        return connection_connect_again(connecting->fd);
    connection_before_abort(connecting->fd, ABORT_DISCONNECT);
    return connect_once(connecting);
}

/* Whether this is a new stream socket that neither the settings nor the program single out. */
static inline bool is_ordinary(const struct descriptor *descriptor)
{
    const unsigned reasons = call_kind_bit(CALL_CONNECT) | TRANSFER_CALLS | SLOW_PATH_CHORES;
    return likely(descriptor && !(PEEK(slow_path_reasons) & reasons) &&
                  PEEK(descriptor->is_stream) && descriptor_watch(descriptor) == WATCH_NONE &&
                  !PEEK(descriptor->has_rare_notes)) &&
           (likely(!epoll_has_registration(descriptor)) ||
            epoll_waiters_of(descriptor) != WAITERS_OTHER_THREADS);
}

/* Returns NOT_DIALLING if the program's own call is still to be made. */
__attribute__((noinline)) static int prepare(struct connecting *connecting)
{
    stream_before_connect(connecting->fd);
    runtime_do_chores();
    int error =
        descriptor_is_watched(connecting->descriptor) ? connect_again(connecting) : NOT_DIALLING;
    if (error != NOT_DIALLING)
        return error;
    if (connecting->descriptor && connecting->descriptor->has_rare_notes)
        read_tuning(connecting);
    return connect_on_slow_path(connecting);
}

ALWAYS_INLINE bool count_if_repeat(struct connecting *connecting, int error)
{
    struct descriptor *descriptor = connecting->descriptor;
    struct tally tally;
    if ((unlikely(error != EINPROGRESS) && error != 0) ||
        unlikely(!descriptor || !PEEK(descriptor->is_stream) ||
                 descriptor_watch(descriptor) != WATCH_NONE || !read_peer(connecting)) ||
        unlikely(!repeat_find(repeat_key_of(&connecting->peer, &connecting->request, error != 0),
                              &tally)))
        return false;
    if (likely(error == EINPROGRESS))
        first_attempt_begin(connecting->fd, descriptor, &connecting->peer, &connecting->request,
                            tally, 0);
    else {
        call_note_plain_success(tally);
        keep_peer(connecting, WATCH_CONNECTED);
    }
    return true;
}

int connect_with_retries(int fd, const struct sockaddr *address, socklen_t length)
{
    int *errno_place = thread_errno();
    int entry_errno = *errno_place;
    struct connecting connecting;
    connecting.fd = fd;
    connecting.address = address;
    connecting.length = length;
    connecting.descriptor = descriptor_find(fd);
    connecting.request = (struct connect_request){.stopwatch = stopwatch_start(),
                                                  .name_hint = known_names_hint,
                                                  .thread = (uintptr_t)&known_names_hint};
    int error = likely(is_ordinary(connecting.descriptor)) ? NOT_DIALLING : prepare(&connecting);
    if (likely(error == NOT_DIALLING)) {
        error = likely(REAL(connect)(fd, address, length) != 0) ? *errno_place : 0;
        if (unlikely(!count_if_repeat(&connecting, error)))
            error = follow_up(&connecting, error);
    }
    *errno_place = error == 0 ? entry_errno : error;
    return error == 0 ? 0 : -1;
}
