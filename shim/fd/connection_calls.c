#include "shim/fd/connection_calls.h"

#include "shim/core/process.h"
#include "shim/fd/connection.h"
#include "shim/fd/epoll_sets.h"
#include "shim/fd/first_attempt.h"
#include "shim/fd/real.h"
#include "shim/os/clock.h"
#include "shim/os/kernel.h"
#include "shim/os/parking.h"
#include "shim/os/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

/* Returns with the lock held, unless it returns NULL. */
static struct descriptor *enter(int fd, struct visit visit)
{
    if (!lock_enter())
        return NULL;
    struct descriptor *connection = connection_visit(fd, visit);
    if (!connection)
        lock_leave();
    return connection;
}

static struct descriptor *enter_if_dialling(int fd)
{
    bool is_dialling = descriptor_watch(descriptor_find(fd)) == WATCH_DIALLING;
    return is_dialling ? enter(fd, (struct visit){0}) : NULL;
}

/* Passes on the result of a real call that was made under the lock. */
static int leave(struct descriptor *connection, int result, int error)
{
    connection_leave(connection);
    lock_leave();
    if (result < 0)
        errno = error;
    return result;
}

/* A vfork child shares our memory but not our descriptors, so the record is its parent's. */
void connection_forget(int fd, struct descriptor *descriptor)
{
    if (process_is_vfork_child())
        return;
    bool has_dial = descriptor_is_watched(descriptor) && !first_attempt_abandoned(descriptor);
    if (has_dial && enter(fd, (struct visit){0})) {
        connection_remove_alias(descriptor);
        lock_leave();
    }
    /* A child of a raw clone could not take the lock. */
    if (descriptor_is_watched(descriptor))
        return;
    /* Another thread's rearming must not land on the number's next owner. */
    bool is_locked = descriptor->may_be_rearmed && lock_enter();
    descriptor_clear_notes(descriptor);
    if (is_locked)
        lock_leave();
}

void connection_before_abort(int fd, enum abort how)
{
    struct descriptor *connection = enter(fd, (struct visit){0});
    if (!connection)
        return;
    /* After a shutdown a failure stays to be read, as the kernel's does. */
    if (how == ABORT_SHUTDOWN && dial_status(connection->dial).outcome != DIAL_UNDER_WAY)
        connection_leave(connection);
    else
        connection_end(connection);
    lock_leave();
}

void connection_after_dup(int old_fd, int new_fd)
{
    struct descriptor *connection = enter(old_fd, (struct visit){0});
    if (!connection)
        return;
    connection_add_alias(connection, new_fd);
    leave(connection, 0, 0);
}

void connection_hand_over(int fd)
{
    const struct descriptor *descriptor = descriptor_find(fd);
    int saved_errno = errno;
    if (!descriptor_is_watched(descriptor) || !connection_is_genuine(fd, descriptor)) {
        errno = saved_errno;
        return;
    }
    struct descriptor *connection = enter_if_dialling(fd);
    if (connection)
        dial_finish(connection->dial, REASON_SHARED_SOCKET, clock_now_ns());
    socket_mark_shared(fd);
    if (connection)
        leave(connection, 0, 0);
    errno = saved_errno;
}

/* Whether the descriptor is connecting, and an exec would leave it open. */
static bool is_inheritable(int fd)
{
    const struct descriptor *descriptor = descriptor_find(fd);
    return descriptor_is_watched(descriptor) && kernel_fcntl(fd, F_GETFD, 0) == 0 &&
           connection_is_genuine(fd, descriptor);
}

void connections_lend(pid_t holder, pid_t child)
{
    int saved_errno = errno;
    for (int fd = 0; descriptors_are_watched() && fd <= descriptors_highest_watched; fd++)
        if (is_inheritable(fd))
            socket_mark_lent(fd, holder, child);
    errno = saved_errno;
}

void connections_before_exec(void)
{
    int saved_errno = errno;
    for (int fd = 0; descriptors_are_watched() && fd <= descriptors_highest_watched; fd++) {
        if (!is_inheritable(fd))
            continue;
        pid_t self = getpid();
        if (self == process.pid && descriptor_find(fd)->generation == process.generation)
            connection_hand_over(fd);
        else
            socket_mark_lent(fd, self, self);
    }
    errno = saved_errno;
}

int connection_control_flags(int (*real)(int, int, ...), int fd, int command, void *argument)
{
    bool is_locked = lock_enter();
    int result = real(fd, command, argument);
    int error = errno;
    if (is_locked)
        lock_leave();
    errno = error;
    return result;
}

/* 0 while the socket is connecting. It ends the visit. */
static int error_for_reader(struct descriptor *connection)
{
    dial_advance_for_reader(connection->dial, connection_may_have_misled(connection),
                            clock_now_ns());
    enum dial_outcome outcome = dial_status(connection->dial).outcome;
    if (outcome == DIAL_FAILED)
        return connection_take_error(connection);
    int error = outcome == DIAL_CONNECTED ? socket_take_error(connection->fd) : 0;
    connection_leave(connection);
    return error;
}

/* The kernel's answer stands. A failure is only counted. */
static int read_first_error(getsockopt_function *real, int fd, void *value, socklen_t *length)
{
    int error = 0;
    int result = real(fd, SOL_SOCKET, SO_ERROR, value, length);
    if (result == 0)
        memcpy(&error, value, *length);
    struct visit visit = {.consumed_error = error, .error_stands = true};
    struct descriptor *connection = error != 0 ? enter(fd, visit) : NULL;
    if (connection) {
        error_for_reader(connection);
        lock_leave();
    }
    return result;
}

static int read_error(getsockopt_function *real, int fd, void *value, socklen_t *length)
{
    if (descriptor_watch(descriptor_find(fd)) == WATCH_FIRST_ATTEMPT)
        return read_first_error(real, fd, value, length);
    /* Another int option lets the kernel judge the arguments, and consumes nothing. */
    if (real(fd, SOL_SOCKET, SO_TYPE, value, length) != 0)
        return -1;
    struct descriptor *connection = enter(fd, (struct visit){0});
    if (!connection)
        return real(fd, SOL_SOCKET, SO_ERROR, value, length);
    int error = error_for_reader(connection);
    lock_leave();
    memcpy(value, &error, *length);
    return 0;
}

int connection_getsockopt(getsockopt_function *real, int fd, int level, int name, void *value,
                          socklen_t *length)
{
    if (level == SOL_SOCKET && name == SO_ERROR)
        return read_error(real, fd, value, length);
    struct descriptor *connection = parking_borrows(level, name) ? enter_if_dialling(fd) : NULL;
    if (!connection)
        return real(fd, level, name, value, length);
    dial_lend_options(connection->dial);
    int result = real(fd, level, name, value, length);
    int error = errno;
    dial_reclaim_options(connection->dial, NULL);
    return leave(connection, result, error);
}

int connection_setsockopt(setsockopt_function *real, int fd, int level, int name, const void *value,
                          socklen_t length)
{
    enum tuned_option tuned = tuning_option_for(level, name);
    bool matters = tuned != TUNED_OPTION_COUNT || parking_borrows(level, name);
    struct descriptor *connection = matters ? enter_if_dialling(fd) : NULL;
    if (!connection)
        return real(fd, level, name, value, length);
    struct tuning changes = {0};
    dial_lend_options(connection->dial);
    int result = real(fd, level, name, value, length);
    int error = errno;
    if (result == 0 && tuned != TUNED_OPTION_COUNT)
        memcpy(&changes.options[tuned], value, sizeof(int));
    dial_reclaim_options(connection->dial, &changes);
    return leave(connection, result, error);
}

/* Noted before the call, because another thread can get the event before the call returns. */
static int change_registration(int epoll_fd, int operation, int fd, struct epoll_event *event)
{
    struct descriptor *descriptor = descriptor_find(fd);
    struct epoll_event previous;
    bool was_registered = epoll_find_registration(descriptor, epoll_fd, &previous);
    epoll_note_registration(descriptor, epoll_fd, operation == EPOLL_CTL_DEL ? NULL : event);
    epoll_index_add(fd, descriptor);
    int result = REAL(epoll_ctl)(epoll_fd, operation, fd, event);
    if (result != 0)
        epoll_note_registration(descriptor, epoll_fd, was_registered ? &previous : NULL);
    return result;
}

int connection_epoll_ctl(int epoll_fd, int operation, int fd, struct epoll_event *event)
{
    struct descriptor *connection = enter_if_dialling(fd);
    int result = change_registration(epoll_fd, operation, fd, event);
    if (!connection)
        return result;
    connection->waiter_may_miss_timer = true;
    return leave(connection, result, errno);
}

int connection_getpeername(int fd, struct sockaddr *address, socklen_t *length)
{
    struct descriptor *connection = enter_if_dialling(fd);
    int result = REAL(getpeername)(fd, address, length);
    int error = errno;
    if (!connection)
        return result;
    struct dial_status status = dial_status(connection->dial);
    if (status.outcome == DIAL_UNDER_WAY && !status.is_shown)
        return leave(connection, -1, ENOTCONN);
    socklen_t size = inet_sockaddr_length(&connection->peer);
    if (status.outcome == DIAL_UNDER_WAY && result != 0 && error == ENOTCONN &&
        memory_is_readable(length, sizeof *length) &&
        memory_is_readable(address, (size_t)smaller(*length, size))) {
        memcpy(address, &connection->peer, (size_t)smaller(*length, size));
        *length = size;
        result = 0;
    }
    return leave(connection, result, error);
}
