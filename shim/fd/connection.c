#include "shim/fd/connection.h"

#include "shim/core/known_names.h"
#include "shim/core/moves.h"
#include "shim/core/process.h"
#include "shim/core/slow_path.h"
#include "shim/fd/epoll_sets.h"
#include "shim/fd/first_attempt.h"
#include "shim/fd/mask.h"
#include "shim/fd/real.h"
#include "shim/fd/relookup.h"
#include "shim/os/clock.h"
#include "shim/os/kernel.h"

#include <errno.h>
#include <string.h>

/* A mask outlasts the timer that renews it, but ends by itself for a waiter in another thread. */
#define MASK_SLACK_NS (10 * MILLISECOND)

/* Our duplicate during a visit, or -1. A child that is forked just then closes it too. */
static _Atomic int borrowed_fd = -1;
static _Atomic uint64_t borrowed_identity;

_Atomic bool number_has_had_dial[DESCRIPTORS_IN_A_BLOCK];

bool connection_is_genuine(int fd, const struct descriptor *descriptor)
{
    uint64_t identity = descriptor->identity;
    return identity != 0 ? socket_identity(fd) == identity
                         : socket_was_aimed_at(fd, &descriptor->peer);
}

/* Walks the ring of a socket's descriptors, from `first` to NULL. */
static struct descriptor *alias_after(const struct descriptor *alias,
                                      const struct descriptor *first)
{
    return alias->next_alias == first->fd ? NULL : descriptor_find(alias->next_alias);
}

static bool fire_timer(struct timer *timer, int64_t now_ns, const sigset_t *program_mask)
{
    struct descriptor *connection =
        (struct descriptor *)((char *)timer - offsetof(struct descriptor, timer));
    if (dial_postpone(connection->dial, now_ns)) {
        dial_set_timer(connection->dial, timer, UNLIMITED);
        return false;
    }
    /* A lookup lets go of the lock, so the timer stays due and we come back to it. */
    if (relookup_if_due(connection->dial, now_ns, program_mask) ||
        !connection_visit(connection->fd, (struct visit){.is_uninvited = true}))
        return true;
    uint32_t disturbances = descriptor_disturbances;
    connection_advance(connection);
    connection_leave(connection);
    if (descriptor_watch(connection) == WATCH_DIALLING)
        connection->timer_caused_events |= descriptor_was_disturbed_since(connection, disturbances);
    return true;
}

static void attach(struct descriptor *descriptor, int fd, struct dial *dial, uint64_t identity)
{
    number_has_had_dial[fd % DESCRIPTORS_IN_A_BLOCK] = true;
    descriptor->dial = dial;
    descriptor->timer = (struct timer){.fire = fire_timer, .group = timer_group_of_this_thread()};
    descriptor->fd = descriptor->next_alias = fd;
    descriptor->identity = identity;
    descriptor->generation = process.generation;
    descriptor->awaited_by_plus_one = 0;
    descriptor->waiter_may_miss_timer = true;
    descriptor->timer_caused_events = descriptor->is_masked_by_dial = false;
    descriptors_note_highest_watched(fd);
}

static int connect_for_real(int fd, const struct sockaddr *address, socklen_t length)
{
    return REAL(connect)(fd, address, length);
}

static struct dial *new_dial(struct dial_request wanted, const struct connect_request *request)
{
    wanted.tuning = request->tuning;
    wanted.connect_by = connect_for_real;
    /* A fault on the stream has to meet the opening and its answer. */
    wanted.sees_opening = !slow_path_may_apply(CALL_SEND) && !slow_path_may_apply(CALL_RECV);
    struct dial *dial = dial_new(&wanted);
    if (!dial)
        return NULL;
    struct call *call = dial_call(dial);
    destination_distrust(&call->retry.destination);
    call->retry.started_ns = stopwatch_started_ns(request->stopwatch);
    call->name_hint = request->name_hint;
    call->thread = request->thread;
    known_names_recall(&call->retry.destination, request->name_hint);
    return dial;
}

struct descriptor *connection_create(struct dial_request wanted,
                                     const struct connect_request *request)
{
    int fd = wanted.fd;
    struct descriptor *descriptor = descriptor_claim(fd);
    enum watch watch = descriptor_watch(descriptor);
    uint64_t identity = socket_identity(fd);
    struct dial *dial = descriptor && watch < WATCH_FIRST_ATTEMPT && identity != 0
                            ? new_dial(wanted, request)
                            : NULL;
    if (!dial)
        return NULL;
    bool is_unix = dial_call(dial)->retry.destination.is_unix;
    if (!(is_unix ? socket_is_unix_stream(fd) : socket_is_plain_tcp(fd)) ||
        !descriptor_change_watch(descriptor, watch, WATCH_DIALLING)) {
        dial_free(dial);
        return NULL;
    }
    memset(&descriptor->peer, 0, sizeof descriptor->peer);
    if (!is_unix)
        memcpy(&descriptor->peer, (const void *)wanted.peer,
               (size_t)smaller(wanted.length, sizeof descriptor->peer));
    attach(descriptor, fd, dial, identity);
    epoll_index_add(fd, descriptor);
    return descriptor;
}

/*
 * Another thread may close the descriptor unseen and reuse its number while we work, so we work on
 * a duplicate. It is checked before as well as after: closing a duplicate of the wrong file would
 * drop the host's locks on it.
 */
static bool take_hold(struct descriptor *connection, bool is_uninvited)
{
    int fd = connection->fd;
    int duplicate = is_uninvited ? kernel_fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1) : -1;
    if (duplicate >= 0 && socket_identity(duplicate) != connection->identity) {
        kernel_close(duplicate);
        return false;
    }
    borrowed_identity = connection->identity;
    borrowed_fd = duplicate;
    dial_use_descriptor(connection->dial, duplicate >= 0 ? duplicate : fd);
    return true;
}

/* Tells the other threads what the visit has done, and lets go of the socket. */
static void publish(struct descriptor *connection)
{
    struct dial *dial = connection->dial;
    bool was_disturbed = dial_take_disturbance(dial);
    for (struct descriptor *alias = connection; alias; alias = alias_after(alias, connection)) {
        alias->last_error = dial_call(dial)->retry.error;
        if (was_disturbed)
            descriptor_mark_disturbed(alias);
    }
    int duplicate = atomic_exchange(&borrowed_fd, -1);
    if (duplicate >= 0)
        kernel_close(duplicate);
    dial_use_descriptor(dial, -1);
}

/* Lifting it owes an edge to a program whose send or receive we have turned away. */
static void set_mask(struct descriptor *alias, short events, int64_t until_ns)
{
    bool was_masked = alias->is_masked_by_dial;
    alias->is_masked_by_dial = events != 0;
    if (events || was_masked)
        descriptor_mask(alias->fd, events, until_ns);
    if (!events && was_masked)
        epoll_repeat_edge(alias->fd);
}

static void detach(struct descriptor *alias, enum watch watch)
{
    set_mask(alias, 0, 0);
    timer_set(&alias->timer, UNLIMITED);
    descriptor_change_watch(alias, WATCH_DIALLING, watch);
}

/* The mark of a disturbance comes before the watch ends: a waiter must find one or the other. */
static void release(struct descriptor *connection, enum watch watch)
{
    publish(connection);
    dial_free(connection->dial);
    while (connection->next_alias != connection->fd) {
        struct descriptor *alias = descriptor_find(connection->next_alias);
        connection->next_alias = alias->next_alias;
        detach(alias, watch);
    }
    detach(connection, watch);
}

void connection_end(struct descriptor *connection)
{
    dial_abandon(connection->dial, clock_now_ns());
    struct dial_status status = dial_status(connection->dial);
    bool is_connected = status.is_shown && status.outcome != DIAL_FAILED;
    release(connection, is_connected ? WATCH_CONNECTED_LATE : WATCH_NONE);
}

void connection_add_alias(struct descriptor *connection, int fd)
{
    struct descriptor *alias = descriptor_claim(fd);
    enum watch watch = descriptor_watch(alias);
    if (!alias || watch >= WATCH_FIRST_ATTEMPT ||
        !descriptor_change_watch(alias, watch, WATCH_DIALLING))
        return;
    attach(alias, fd, connection->dial, connection->identity);
    alias->peer = connection->peer;
    alias->next_alias = connection->next_alias;
    connection->next_alias = fd;
}

void connection_remove_alias(struct descriptor *connection)
{
    if (connection->next_alias == connection->fd) {
        connection_end(connection);
        return;
    }
    struct descriptor *before = connection;
    while (before->next_alias != connection->fd)
        before = descriptor_find(before->next_alias);
    before->next_alias = connection->next_alias;
    before->timer_caused_events |= connection->timer_caused_events;
    detach(connection, WATCH_NONE);
    publish(before);
}

/* Gives a dial to a first attempt, or to a socket that was connecting when our parent forked. */
static struct descriptor *take_over(int fd, struct descriptor *descriptor, struct visit visit)
{
    bool is_inherited = descriptor->generation != process.generation;
    bool is_first = descriptor_watch(descriptor) == WATCH_FIRST_ATTEMPT;
    bool is_sound = connection_is_genuine(fd, descriptor) && socket_is_plain_tcp(fd);
    if (is_first && !is_sound)
        first_attempt_abandoned(descriptor);
    if (is_first && !(is_sound && first_attempt_end(descriptor, WATCH_DIALLING)))
        return NULL;

    int error = socket_state(fd) != SOCKET_CONNECTED ? visit.consumed_error : 0;
    struct dial_request wanted = {
        .peer = &descriptor->peer.any,
        .length = inet_sockaddr_length(&descriptor->peer),
        .caller = error != 0 && visit.error_stands ? CALLER_SAW_FAILURE : CALLER_AWAY,
        .may_be_in_use = true,
    };
    struct dial *dial = is_sound ? new_dial(wanted, &descriptor->request) : NULL;
    if (!dial) {
        descriptor_change_watch(descriptor, WATCH_DIALLING, WATCH_NONE);
        return NULL;
    }
    attach(descriptor, fd, dial, socket_identity(fd));
    if (!take_hold(descriptor, visit.is_uninvited)) {
        release(descriptor, WATCH_NONE);
        return NULL;
    }
    if (is_inherited)
        dial_look_on(dial, is_first ? error : descriptor->last_error);
    else
        dial_adopt(dial, error != 0 ? error : EINPROGRESS, clock_now_ns());
    return descriptor;
}

struct descriptor *connection_visit(int fd, struct visit visit)
{
    struct descriptor *descriptor = descriptor_find(fd);
    enum watch watch = descriptor_watch(descriptor);
    if (watch < WATCH_FIRST_ATTEMPT)
        return NULL;
    if (watch == WATCH_FIRST_ATTEMPT || descriptor->generation != process.generation)
        return take_over(fd, descriptor, visit);
    if (socket_identity(fd) == descriptor->identity && take_hold(descriptor, visit.is_uninvited))
        return descriptor;
    /* The number belongs to something else now, and the dial has no descriptor to touch. */
    connection_remove_alias(descriptor);
    return NULL;
}

void connection_advance(struct descriptor *connection)
{
    moves_apply(connection->dial);
    dial_advance(connection->dial, clock_now_ns());
}

bool connection_may_have_misled(const struct descriptor *connection)
{
    bool had_events = false;
    for (const struct descriptor *alias = connection; alias;
         alias = alias_after(alias, connection)) {
        if (alias->awaited_by_plus_one != 0 || epoll_waiters_of(alias) != WAITERS_NONE)
            return false;
        had_events |= alias->timer_caused_events;
    }
    return had_events;
}

void connection_leave(struct descriptor *connection)
{
    struct dial_status status = dial_status(connection->dial);
    if (status.outcome == DIAL_CONNECTED) {
        release(connection, WATCH_CONNECTED_LATE);
        return;
    }
    int64_t wake_ns = status.is_held ? UNLIMITED : status.wake_ns;
    for (struct descriptor *alias = connection; alias; alias = alias_after(alias, connection)) {
        int set_plus_one = alias->registrations[0].set_plus_one;
        if (set_plus_one != 0)
            alias->timer.group = timer_group_of_epoll_set((unsigned)set_plus_one - 1);
        else if (alias->awaited_by_plus_one != 0)
            alias->timer.group = alias->awaited_by_plus_one - 1;
        if (wake_ns == UNLIMITED)
            timer_set(&alias->timer, UNLIMITED);
        else
            dial_set_timer(alias->dial, &alias->timer, UNLIMITED);
        set_mask(alias, status.masked, capped_sum(status.wake_ns, MASK_SLACK_NS));
        if (alias->waiter_may_miss_timer && wake_ns != UNLIMITED) {
            alias->waiter_may_miss_timer = epoll_waiters_of(alias) == WAITERS_OTHER_THREADS;
            if (alias->waiter_may_miss_timer)
                dial_wake_waiters(connection->dial);
        }
    }
    publish(connection);
}

int connection_take_error(struct descriptor *connection)
{
    int error = dial_take_error(connection->dial, clock_now_ns());
    connection_end(connection);
    return error;
}

int connection_take_result(struct descriptor *connection)
{
    enum dial_outcome outcome = dial_status(connection->dial).outcome;
    int result = dial_take_result(connection->dial, clock_now_ns());
    if (outcome == DIAL_UNDER_WAY)
        connection_leave(connection);
    else
        release(connection, outcome == DIAL_CONNECTED ? WATCH_CONNECTED : WATCH_NONE);
    return result;
}

static void visit_all(void (*end_visit)(struct descriptor *connection))
{
    for (int fd = 0; fd <= descriptors_highest_watched && dials_exist(); fd++) {
        struct descriptor *descriptor = descriptor_find(fd);
        if (descriptor_watch(descriptor) == WATCH_DIALLING &&
            descriptor->generation == process.generation &&
            connection_visit(fd, (struct visit){.is_uninvited = true}))
            end_visit(descriptor);
    }
}

static void settle(struct descriptor *connection)
{
    dial_stop_watching(connection->dial, clock_now_ns());
    connection_leave(connection);
}

void connections_settle_all(void)
{
    visit_all(settle);
}

void connections_abandon_all(void)
{
    visit_all(connection_end);
}

void connections_reset_after_fork(void)
{
    int duplicate = atomic_exchange(&borrowed_fd, -1);
    if (duplicate >= 0 && socket_identity(duplicate) == borrowed_identity)
        kernel_close(duplicate);
    timers_reset_after_fork();
    dials_reset_after_fork();
}
