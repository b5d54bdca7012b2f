#include "shim/fd/connection.h"

#include "shim/core/known_names.h"
#include "shim/core/process.h"
#include "shim/core/statistics.h"
#include "shim/fd/epoll_sets.h"
#include "shim/fd/real.h"
#include "shim/fd/relookup.h"
#include "shim/os/clock.h"
#include "shim/os/kernel.h"
#include "shim/os/socket.h"

#include <errno.h>
#include <string.h>

void first_attempt_begin(int fd, const struct connect_request *request,
                         const struct destination *destination)
{
    struct descriptor *descriptor = descriptor_claim(fd);
    enum watch watch = descriptor_watch(descriptor);
    if (!descriptor || watch >= WATCH_FIRST_ATTEMPT)
        return;
    struct count_row *row = counts_row_for(&statistics, destination);
    row->plain_unfinished++;
    descriptor->request = *request;
    atomic_store_explicit(&descriptor->generation, process.generation, memory_order_relaxed);
    atomic_store_explicit(&descriptor->identity, socket_identity(fd), memory_order_relaxed);
    atomic_store_explicit(&descriptor->row, row, memory_order_relaxed);
    atomic_store_explicit(&descriptor->health_key, destination_key(destination),
                          memory_order_relaxed);
    if (descriptor_change_watch(descriptor, watch, WATCH_FIRST_ATTEMPT))
        epoll_index_add(fd, descriptor);
}

/* A forked child leaves the counting to its parent. */
static struct count_row *own_row(const struct descriptor *descriptor)
{
    return descriptor->generation == process.generation ? descriptor->row : NULL;
}

bool first_attempt_succeeded(struct descriptor *descriptor)
{
    /* Read first: once it is no longer watched, another connect may take the entry. */
    struct count_row *row = own_row(descriptor);
    uint64_t health_key = descriptor->health_key;
    if (!descriptor_change_watch(descriptor, WATCH_FIRST_ATTEMPT, WATCH_CONNECTED_LATE))
        return false;
    if (row) {
        row->plain_unfinished--;
        call_note_plain_success(row, health_key);
    }
    return true;
}

/* It stays among the row's unfinished calls, which is how it is reported. */
bool first_attempt_abandoned(struct descriptor *descriptor)
{
    return descriptor_change_watch(descriptor, WATCH_FIRST_ATTEMPT, WATCH_NONE);
}

/* Makes it WATCH_DIALLING, and leaves the counting to its dial. */
static bool first_attempt_hand_over(struct descriptor *descriptor)
{
    struct count_row *row = own_row(descriptor);
    if (!descriptor_change_watch(descriptor, WATCH_FIRST_ATTEMPT, WATCH_DIALLING))
        return false;
    if (row)
        row->plain_unfinished--;
    return true;
}

enum {
    RECORDS_IN_A_SLAB = 128
};

struct slab {
    struct slab *next;
    size_t used;
    struct connection records[RECORDS_IN_A_SLAB];
};

static struct slab *slabs;
static struct connection *free_records;
static _Atomic unsigned taken;

static struct connection *carve(void)
{
    if (!slabs || slabs->used == RECORDS_IN_A_SLAB) {
        struct slab *slab = kernel_allocate(sizeof *slab);
        if (!slab)
            return NULL;
        slab->next = slabs;
        slabs = slab;
    }
    return &slabs->records[slabs->used++];
}

/* Zeroed. NULL without memory. */
static struct connection *connection_pool_take(void)
{
    struct connection *connection = free_records ? free_records : carve();
    if (!connection)
        return NULL;
    free_records = connection->next_free;
    memset(connection, 0, sizeof *connection);
    taken++;
    return connection;
}

static void connection_pool_give(struct connection *connection)
{
    connection->identity = 0;
    connection->next_free = free_records;
    free_records = connection;
    taken--;
}

/* `visit` may give its record back. */
static void connection_pool_each(void (*visit)(struct connection *connection))
{
    for (struct slab *slab = slabs; slab; slab = slab->next)
        for (size_t i = 0; i < slab->used; i++)
            if (slab->records[i].identity != 0)
                visit(&slab->records[i]);
}

bool connections_exist(void)
{
    return taken > 0;
}

/* Another thread may have been in the middle of a change, so the parent's slabs are left alone. */
static void connection_pool_reset_after_fork(void)
{
    slabs = NULL;
    free_records = NULL;
    taken = 0;
}

/* Our duplicate during a visit, or -1. A child that is forked just then closes it too. */
static _Atomic int borrowed_fd = -1;
static _Atomic uint64_t borrowed_identity;

static struct descriptor *first_alias_of(const struct connection *connection)
{
    return descriptor_find(connection->first_alias);
}

static struct descriptor *alias_after(const struct descriptor *alias)
{
    return descriptor_find(alias->next_alias);
}

static void link_alias(struct connection *connection, int fd, struct descriptor *descriptor)
{
    descriptor->connection = connection;
    descriptor->is_awaited = false;
    descriptor->identity = connection->identity;
    descriptor->generation = process.generation;
    descriptor->next_alias = connection->first_alias;
    connection->first_alias = fd;
}

static struct connection *new_record(int fd, struct descriptor *descriptor, uint64_t identity)
{
    struct connection *connection = connection_pool_take();
    if (!connection)
        return NULL;
    connection->identity = identity;
    connection->first_alias = -1;
    connection->dial.fd = fd;
    link_alias(connection, fd, descriptor);
    return connection;
}

static int connect_for_real(int fd, const struct sockaddr *address, socklen_t length)
{
    return REAL(connect)(fd, address, length);
}

static void describe_call(struct dial *dial, const struct connect_request *request, bool may_fail)
{
    struct retry *retry = &dial->call.retry;
    dial->peer = request->peer;
    dial->tuning = request->tuning;
    dial->connect_by = connect_for_real;
    retry->started_ns = stopwatch_started_ns(request->stopwatch);
    destination_init(&retry->destination, CALL_CONNECT);
    destination_set_sockaddr(&retry->destination, &request->peer.any, sizeof request->peer);
    if (may_fail)
        retry->circumstances.has_next_address =
            known_names_recall_with_next(&retry->destination, request->name_hint);
    else
        known_names_recall(&retry->destination, request->name_hint);
}

struct connection *connection_create(int fd, const struct connect_request *request, bool may_fail)
{
    struct descriptor *descriptor = descriptor_claim(fd);
    enum watch watch = descriptor_watch(descriptor);
    uint64_t identity = socket_identity(fd);
    if (!descriptor || watch >= WATCH_FIRST_ATTEMPT || identity == 0 || !socket_is_plain_tcp(fd) ||
        !descriptor_change_watch(descriptor, watch, WATCH_DIALLING))
        return NULL;
    struct connection *connection = new_record(fd, descriptor, identity);
    if (!connection) {
        descriptor_change_watch(descriptor, WATCH_DIALLING, WATCH_NONE);
        return NULL;
    }
    describe_call(&connection->dial, request, may_fail);
    connection->waiter_may_miss_timer = true;
    epoll_index_add(fd, descriptor);
    return connection;
}

/*
 * Another thread may close the descriptor unseen and reuse its number while we work, so we work on
 * a duplicate. It is checked before as well as after: closing a duplicate of the wrong file would
 * drop the host's locks on it.
 */
static bool take_hold(struct connection *connection, int fd, bool is_uninvited)
{
    int duplicate = is_uninvited ? kernel_fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1) : -1;
    if (duplicate >= 0 && socket_identity(duplicate) != connection->identity) {
        kernel_close(duplicate);
        return false;
    }
    borrowed_identity = connection->identity;
    borrowed_fd = duplicate;
    connection->dial.fd = duplicate >= 0 ? duplicate : fd;
    return true;
}

static void let_go(struct connection *connection)
{
    int duplicate = atomic_exchange(&borrowed_fd, -1);
    if (duplicate >= 0)
        kernel_close(duplicate);
    connection->dial.fd = -1;
}

static void publish(struct connection *connection)
{
    for (struct descriptor *alias = first_alias_of(connection); alias; alias = alias_after(alias)) {
        alias->last_error = connection->dial.call.retry.error;
        if (connection->dial.was_disturbed)
            descriptor_mark_disturbed(alias);
    }
    connection->dial.was_disturbed = false;
}

/* The mark comes before the watch ends: a waiter must find one or the other. */
static void release(struct connection *connection, enum watch watch)
{
    publish(connection);
    for (struct descriptor *alias = first_alias_of(connection); alias; alias = alias_after(alias))
        descriptor_change_watch(alias, WATCH_DIALLING, watch);
    timer_set(&connection->timer, UNLIMITED);
    let_go(connection);
    connection_pool_give(connection);
}

void connection_end(struct connection *connection)
{
    if (!connection->is_inherited)
        dial_abandon(&connection->dial, clock_now_ns());
    release(connection, WATCH_NONE);
}

/* Returns whether another descriptor is left. */
static bool unlink_alias(struct connection *connection, int fd)
{
    struct descriptor *descriptor = descriptor_find(fd);
    int *link = &connection->first_alias;
    while (*link != fd)
        link = &descriptor_find(*link)->next_alias;
    *link = descriptor->next_alias;
    descriptor_change_watch(descriptor, WATCH_DIALLING, WATCH_NONE);
    return connection->first_alias >= 0;
}

/* The number belongs to something else now, so nothing may be done to it. */
static void drop_vanished_alias(struct connection *connection, int fd)
{
    connection->dial.fd = -1;
    if (!unlink_alias(connection, fd))
        connection_end(connection);
}

static void adopt_first_attempt(struct connection *connection, const struct descriptor *descriptor,
                                struct visit visit)
{
    struct dial *dial = &connection->dial;
    enum socket_state state = socket_state(dial->fd);
    int error = state == SOCKET_CLOSED ? visit.consumed_error : 0;
    describe_call(dial, &descriptor->request, state != SOCKET_CONNECTED);
    dial->first_failure_stands = error != 0 && visit.error_stands;
    dial_adopt(dial, error != 0 ? error : EINPROGRESS, clock_now_ns());
    connection->waiter_may_miss_timer = true;
}

/* Gives a record to a first attempt, or to a socket that was connecting when our parent forked. */
static struct connection *take_over(int fd, struct descriptor *descriptor, struct visit visit)
{
    bool is_inherited = descriptor->generation != process.generation;
    bool is_first = descriptor_watch(descriptor) == WATCH_FIRST_ATTEMPT;
    uint64_t identity = descriptor->identity;
    bool is_sound = socket_identity(fd) == identity && socket_is_plain_tcp(fd);
    if (is_first && !is_sound)
        first_attempt_abandoned(descriptor);
    if (is_first && !(is_sound && first_attempt_hand_over(descriptor)))
        return NULL;
    struct connection *connection = is_sound ? new_record(fd, descriptor, identity) : NULL;
    if (!connection) {
        descriptor_change_watch(descriptor, WATCH_DIALLING, WATCH_NONE);
        return NULL;
    }
    connection->is_inherited = is_inherited;
    connection->dial.wake_ns = UNLIMITED;
    if (!take_hold(connection, fd, visit.is_uninvited)) {
        release(connection, WATCH_NONE);
        return NULL;
    }
    if (is_inherited)
        connection->dial.call.retry.error =
            is_first ? visit.consumed_error : descriptor->last_error;
    else
        adopt_first_attempt(connection, descriptor, visit);
    return connection;
}

struct connection *connection_visit(int fd, struct visit visit)
{
    struct descriptor *descriptor = descriptor_find(fd);
    enum watch watch = descriptor_watch(descriptor);
    if (watch < WATCH_FIRST_ATTEMPT)
        return NULL;
    if (watch == WATCH_FIRST_ATTEMPT || descriptor->generation != process.generation)
        return take_over(fd, descriptor, visit);
    struct connection *connection = descriptor->connection;
    if (socket_identity(fd) == connection->identity &&
        take_hold(connection, fd, visit.is_uninvited))
        return connection;
    drop_vanished_alias(connection, fd);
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

void connection_advance(struct connection *connection)
{
    if (connection->is_inherited) {
        watch_inherited(&connection->dial);
        return;
    }
    relookup_apply(&connection->dial);
    dial_advance(&connection->dial, clock_now_ns());
}

static enum epoll_waiters epoll_waiters(const struct connection *connection)
{
    int64_t most = WAITERS_NONE;
    for (struct descriptor *alias = first_alias_of(connection); alias; alias = alias_after(alias))
        most = larger(most, epoll_waiters_of(alias));
    return (enum epoll_waiters)most;
}

bool connection_may_have_misled(const struct connection *connection)
{
    for (struct descriptor *alias = first_alias_of(connection); alias; alias = alias_after(alias))
        if (alias->is_awaited)
            return false;
    return connection->timer_caused_events && epoll_waiters(connection) == WAITERS_NONE;
}

static void alert_sleeping_waiter(struct connection *connection)
{
    bool may_be_asleep = epoll_waiters(connection) == WAITERS_OTHER_THREADS;
    connection->waiter_may_miss_timer = may_be_asleep;
    if (!may_be_asleep)
        return;
    dial_wake_waiters(&connection->dial);
    dial_set_backstop(&connection->dial);
}

void connection_leave(struct connection *connection)
{
    struct dial *dial = &connection->dial;
    if (dial->phase == DIAL_CONNECTED) {
        release(connection, WATCH_CONNECTED_LATE);
        return;
    }
    timer_set(&connection->timer, dial->is_held ? UNLIMITED : dial->wake_ns);
    if (connection->waiter_may_miss_timer && !dial->is_held && dial->wake_ns != UNLIMITED)
        alert_sleeping_waiter(connection);
    publish(connection);
    let_go(connection);
}

int connection_take_error(struct connection *connection)
{
    int error = dial_take_error(&connection->dial, clock_now_ns());
    connection_end(connection);
    return error;
}

int connection_take_result(struct connection *connection)
{
    int result = dial_take_result(&connection->dial, clock_now_ns());
    release(connection, connection->dial.phase == DIAL_CONNECTED ? WATCH_CONNECTED : WATCH_NONE);
    return result;
}

void connection_add_alias(struct connection *connection, int fd)
{
    struct descriptor *descriptor = descriptor_claim(fd);
    enum watch watch = descriptor_watch(descriptor);
    if (descriptor && watch < WATCH_FIRST_ATTEMPT &&
        descriptor_change_watch(descriptor, watch, WATCH_DIALLING))
        link_alias(connection, fd, descriptor);
}

void connection_remove_alias(struct connection *connection, int fd)
{
    if (unlink_alias(connection, fd))
        connection_leave(connection);
    else
        connection_end(connection);
}

static void abandon(struct connection *connection)
{
    while (connection->identity != 0)
        if (connection_visit(connection->first_alias, (struct visit){.is_uninvited = true}))
            connection_end(connection);
}

void connection_abandon_all(void)
{
    connection_pool_each(abandon);
}

void connection_reset_after_fork(void)
{
    int duplicate = atomic_exchange(&borrowed_fd, -1);
    if (duplicate >= 0 && socket_identity(duplicate) == borrowed_identity)
        kernel_close(duplicate);
    timers_reset_after_fork();
    connection_pool_reset_after_fork();
}
