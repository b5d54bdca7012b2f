#include "shim/pending.h"

#include "shim/epoll_index.h"
#include "shim/first_attempt.h"
#include "shim/known_names.h"
#include "shim/pending_pool.h"
#include "shim/real.h"
#include "shim/relookup.h"
#include "shim/runtime/clock.h"
#include "shim/runtime/kernel.h"
#include "shim/runtime/process.h"

#include <errno.h>

/* Our duplicate during a visit, or -1. A child that is forked just then closes it too. */
static _Atomic int borrowed_fd = -1;
static _Atomic uint64_t borrowed_identity;

static struct descriptor *first_alias_of(const struct pending *pending)
{
    return descriptor_find(pending->first_alias);
}

static struct descriptor *alias_after(const struct descriptor *alias)
{
    return descriptor_find(alias->next_alias);
}

static void link_alias(struct pending *pending, int fd, struct descriptor *descriptor)
{
    descriptor->pending = pending;
    descriptor->is_awaited = false;
    descriptor->identity = pending->identity;
    descriptor->generation = process.generation;
    descriptor->next_alias = pending->first_alias;
    pending->first_alias = fd;
}

static struct pending *new_record(int fd, struct descriptor *descriptor, uint64_t identity)
{
    struct pending *pending = pending_pool_take();
    if (!pending)
        return NULL;
    pending->identity = identity;
    pending->first_alias = -1;
    pending->dial.fd = fd;
    link_alias(pending, fd, descriptor);
    return pending;
}

static int connect_for_real(int fd, const struct sockaddr *address, socklen_t length)
{
    return REAL(connect)(fd, address, length);
}

static void describe_call(struct dial *dial, const struct connect_request *request, bool may_fail)
{
    struct retry *retry = &dial->call.retry;
    dial->target = request->target;
    dial->tuning = request->tuning;
    dial->connect_by = connect_for_real;
    retry->started_ns = stopwatch_started_ns(request->stopwatch);
    destination_init(&retry->destination, CALL_CONNECT);
    destination_set_sockaddr(&retry->destination, &request->target.any, sizeof request->target);
    if (may_fail)
        retry->circumstances.has_next_address =
            known_names_recall_with_next(&retry->destination, request->name_hint);
    else
        known_names_recall(&retry->destination, request->name_hint);
}

struct pending *pending_create(int fd, const struct connect_request *request, bool may_fail)
{
    struct descriptor *descriptor = descriptor_claim(fd);
    enum watch watch = descriptor_watch(descriptor);
    uint64_t identity = socket_identity(fd);
    if (!descriptor || watch >= WATCH_FIRST_ATTEMPT || identity == 0 || !socket_is_plain_tcp(fd) ||
        !descriptor_change_watch(descriptor, watch, WATCH_PENDING))
        return NULL;
    struct pending *pending = new_record(fd, descriptor, identity);
    if (!pending) {
        descriptor_change_watch(descriptor, WATCH_PENDING, WATCH_NONE);
        return NULL;
    }
    describe_call(&pending->dial, request, may_fail);
    pending->is_unheard = true;
    epoll_index_add(fd, descriptor);
    return pending;
}

/*
 * Another thread may close the descriptor unseen and reuse its number while we work, so we work on
 * a duplicate. It is checked before as well as after: closing a duplicate of the wrong file would
 * drop the host's locks on it.
 */
static bool take_hold(struct pending *pending, int fd, bool is_uninvited)
{
    int duplicate = is_uninvited ? kernel_fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1) : -1;
    if (duplicate >= 0 && socket_identity(duplicate) != pending->identity) {
        kernel_close(duplicate);
        return false;
    }
    borrowed_identity = pending->identity;
    borrowed_fd = duplicate;
    pending->dial.fd = duplicate >= 0 ? duplicate : fd;
    return true;
}

static void let_go(struct pending *pending)
{
    int duplicate = atomic_exchange(&borrowed_fd, -1);
    if (duplicate >= 0)
        kernel_close(duplicate);
    pending->dial.fd = -1;
}

static void publish(struct pending *pending)
{
    for (struct descriptor *alias = first_alias_of(pending); alias; alias = alias_after(alias)) {
        alias->last_error = pending->dial.call.retry.error;
        if (pending->dial.was_disturbed)
            descriptor_mark_disturbed(alias);
    }
    pending->dial.was_disturbed = false;
}

/* The mark comes before the watch ends: a waiter must find one or the other. */
static void release(struct pending *pending, enum watch watch)
{
    publish(pending);
    for (struct descriptor *alias = first_alias_of(pending); alias; alias = alias_after(alias))
        descriptor_change_watch(alias, WATCH_PENDING, watch);
    timer_set(&pending->timer, UNLIMITED);
    let_go(pending);
    pending_pool_give(pending);
}

void pending_end(struct pending *pending)
{
    if (!pending->is_inherited)
        dial_abandon(&pending->dial, clock_now_ns());
    release(pending, WATCH_NONE);
}

/* Returns whether another descriptor is left. */
static bool unlink_alias(struct pending *pending, int fd)
{
    struct descriptor *descriptor = descriptor_find(fd);
    int *link = &pending->first_alias;
    while (*link != fd)
        link = &descriptor_find(*link)->next_alias;
    *link = descriptor->next_alias;
    descriptor_change_watch(descriptor, WATCH_PENDING, WATCH_NONE);
    return pending->first_alias >= 0;
}

/* The number belongs to something else now, so nothing may be done to it. */
static void drop_vanished_alias(struct pending *pending, int fd)
{
    pending->dial.fd = -1;
    if (!unlink_alias(pending, fd))
        pending_end(pending);
}

static void adopt_first_attempt(struct pending *pending, const struct descriptor *descriptor,
                                struct visit visit)
{
    struct dial *dial = &pending->dial;
    enum socket_state state = socket_state(dial->fd);
    int error = state == SOCKET_CLOSED ? visit.consumed_error : 0;
    describe_call(dial, &descriptor->request, state != SOCKET_CONNECTED);
    dial->first_failure_stands = error != 0 && visit.error_stands;
    dial_adopt(dial, error != 0 ? error : EINPROGRESS, clock_now_ns());
    pending->is_unheard = true;
}

/* Gives a record to a first attempt, or to a socket that was connecting when our parent forked. */
static struct pending *take_over(int fd, struct descriptor *descriptor, struct visit visit)
{
    bool is_inherited = descriptor->generation != process.generation;
    bool is_first = descriptor_watch(descriptor) == WATCH_FIRST_ATTEMPT;
    uint64_t identity = descriptor->identity;
    bool is_sound = socket_identity(fd) == identity && socket_is_plain_tcp(fd);
    if (is_first && !is_sound)
        first_attempt_abandoned(descriptor);
    if (is_first && !(is_sound && first_attempt_hand_over(descriptor)))
        return NULL;
    struct pending *pending = is_sound ? new_record(fd, descriptor, identity) : NULL;
    if (!pending) {
        descriptor_change_watch(descriptor, WATCH_PENDING, WATCH_NONE);
        return NULL;
    }
    pending->is_inherited = is_inherited;
    pending->dial.wake_ns = UNLIMITED;
    if (!take_hold(pending, fd, visit.is_uninvited)) {
        release(pending, WATCH_NONE);
        return NULL;
    }
    if (is_inherited)
        pending->dial.call.retry.error = is_first ? visit.consumed_error : descriptor->last_error;
    else
        adopt_first_attempt(pending, descriptor, visit);
    return pending;
}

struct pending *pending_visit(int fd, struct visit visit)
{
    struct descriptor *descriptor = descriptor_find(fd);
    enum watch watch = descriptor_watch(descriptor);
    if (watch < WATCH_FIRST_ATTEMPT)
        return NULL;
    if (watch == WATCH_FIRST_ATTEMPT || descriptor->generation != process.generation)
        return take_over(fd, descriptor, visit);
    struct pending *pending = descriptor->pending;
    if (socket_identity(fd) == pending->identity && take_hold(pending, fd, visit.is_uninvited))
        return pending;
    drop_vanished_alias(pending, fd);
    return NULL;
}

/* Whatever the parent does next, a failure that the child can see is the child's outcome. */
static void watch_inherited(struct dial *dial)
{
    enum socket_state state = socket_state(dial->fd);
    if (dial->phase == DIAL_CONNECTING && state != SOCKET_CONNECTING)
        dial->phase = state == SOCKET_CONNECTED ? DIAL_CONNECTED : DIAL_FAILED;
    dial->was_disturbed = dial->phase != DIAL_FAILED;
}

void pending_advance(struct pending *pending)
{
    if (pending->is_inherited) {
        watch_inherited(&pending->dial);
        return;
    }
    relookup_apply(&pending->dial);
    dial_advance(&pending->dial, clock_now_ns());
}

static enum epoll_waiters epoll_waiters(const struct pending *pending)
{
    int64_t most = WAITERS_NONE;
    for (struct descriptor *alias = first_alias_of(pending); alias; alias = alias_after(alias))
        most = larger(most, epoll_waiters_of(alias));
    return (enum epoll_waiters)most;
}

bool pending_may_have_misled(const struct pending *pending)
{
    for (struct descriptor *alias = first_alias_of(pending); alias; alias = alias_after(alias))
        if (alias->is_awaited)
            return false;
    return pending->was_stirred && epoll_waiters(pending) == WAITERS_NONE;
}

static void alert_sleeping_waiter(struct pending *pending)
{
    bool may_be_asleep = epoll_waiters(pending) == WAITERS_OTHER_THREADS;
    pending->is_unheard = may_be_asleep;
    if (!may_be_asleep)
        return;
    dial_ring(&pending->dial);
    dial_set_backstop(&pending->dial);
}

void pending_leave(struct pending *pending)
{
    struct dial *dial = &pending->dial;
    if (dial->phase == DIAL_CONNECTED) {
        release(pending, WATCH_CONNECTED_LATE);
        return;
    }
    timer_set(&pending->timer, dial->is_held ? UNLIMITED : dial->wake_ns);
    if (pending->is_unheard && !dial->is_held && dial->wake_ns != UNLIMITED)
        alert_sleeping_waiter(pending);
    publish(pending);
    let_go(pending);
}

int pending_take_error(struct pending *pending)
{
    int error = dial_take_error(&pending->dial, clock_now_ns());
    pending_end(pending);
    return error;
}

int pending_take_result(struct pending *pending)
{
    int result = dial_take_result(&pending->dial, clock_now_ns());
    release(pending, pending->dial.phase == DIAL_CONNECTED ? WATCH_CONNECTED : WATCH_NONE);
    return result;
}

void pending_add_alias(struct pending *pending, int fd)
{
    struct descriptor *descriptor = descriptor_claim(fd);
    enum watch watch = descriptor_watch(descriptor);
    if (descriptor && watch < WATCH_FIRST_ATTEMPT &&
        descriptor_change_watch(descriptor, watch, WATCH_PENDING))
        link_alias(pending, fd, descriptor);
}

void pending_remove_alias(struct pending *pending, int fd)
{
    if (unlink_alias(pending, fd))
        pending_leave(pending);
    else
        pending_end(pending);
}

static void abandon(struct pending *pending)
{
    while (pending->identity != 0)
        if (pending_visit(pending->first_alias, (struct visit){.is_uninvited = true}))
            pending_end(pending);
}

void pending_abandon_all(void)
{
    pending_pool_each(abandon);
}

void pending_reset_after_fork(void)
{
    int duplicate = atomic_exchange(&borrowed_fd, -1);
    if (duplicate >= 0 && socket_identity(duplicate) == borrowed_identity)
        kernel_close(duplicate);
    timers_reset_after_fork();
    pending_pool_reset_after_fork();
}
