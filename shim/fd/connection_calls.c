#include "shim/fd/connection_calls.h"

#include "shim/core/process.h"
#include "shim/fd/connection.h"
#include "shim/fd/epoll_sets.h"
#include "shim/fd/real.h"
#include "shim/os/clock.h"

#include <errno.h>
#include <string.h>

/* Returns with the lock held, unless it returns NULL. */
static struct connection *enter(int fd, struct visit visit)
{
    if (!lock_enter())
        return NULL;
    struct connection *connection = connection_visit(fd, visit);
    if (!connection)
        lock_leave();
    return connection;
}

/* Passes on the result of a real call that was made under the lock. */
static int leave(struct connection *connection, int result, int error)
{
    connection_leave(connection);
    lock_leave();
    if (result < 0)
        errno = error;
    return result;
}

void connection_before_close(int fd)
{
    struct connection *connection =
        first_attempt_abandoned(descriptor_find(fd)) ? NULL : enter(fd, (struct visit){0});
    if (!connection)
        return;
    connection_remove_alias(connection, fd);
    lock_leave();
}

void connection_before_abort(int fd, enum abort how)
{
    struct connection *connection = enter(fd, (struct visit){0});
    if (!connection)
        return;
    /* After a shutdown a failure stays to be read, as the kernel's does. */
    if (how == ABORT_SHUTDOWN && dial_has_ended(&connection->dial))
        connection_leave(connection);
    else
        connection_end(connection);
    lock_leave();
}

void connection_after_dup(int old_fd, int new_fd)
{
    struct connection *connection = enter(old_fd, (struct visit){0});
    if (!connection)
        return;
    connection_add_alias(connection, new_fd);
    leave(connection, 0, 0);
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
static int error_for_reader(struct connection *connection)
{
    if (connection->is_inherited)
        connection_advance(connection);
    else
        dial_advance_for_reader(&connection->dial, connection_may_have_misled(connection),
                                clock_now_ns());
    if (connection->dial.phase == DIAL_FAILED)
        return connection_take_error(connection);
    int error =
        connection->dial.phase == DIAL_CONNECTED ? socket_take_error(connection->dial.fd) : 0;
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
    struct connection *connection = error != 0 ? enter(fd, visit) : NULL;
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
    struct connection *connection = enter(fd, (struct visit){0});
    if (!connection)
        return real(fd, SOL_SOCKET, SO_ERROR, value, length);
    int error = error_for_reader(connection);
    lock_leave();
    memcpy(value, &error, *length);
    return 0;
}

static struct connection *enter_if_pending(int fd)
{
    bool is_pending = descriptor_watch(descriptor_find(fd)) == WATCH_DIALLING;
    return is_pending ? enter(fd, (struct visit){0}) : NULL;
}

int connection_getsockopt(getsockopt_function *real, int fd, int level, int name, void *value,
                          socklen_t *length)
{
    if (level == SOL_SOCKET && name == SO_ERROR)
        return read_error(real, fd, value, length);
    struct connection *connection = parking_borrows(level, name) ? enter_if_pending(fd) : NULL;
    if (!connection)
        return real(fd, level, name, value, length);
    parking_lend_options(&connection->dial.parking, fd);
    int result = real(fd, level, name, value, length);
    int error = errno;
    parking_reclaim_options(&connection->dial.parking, fd);
    return leave(connection, result, error);
}

int connection_setsockopt(setsockopt_function *real, int fd, int level, int name, const void *value,
                          socklen_t length)
{
    enum tuned_option tuned = tuning_option_for(level, name);
    bool matters = tuned != TUNED_OPTION_COUNT || parking_borrows(level, name);
    struct connection *connection = matters ? enter_if_pending(fd) : NULL;
    if (!connection)
        return real(fd, level, name, value, length);
    struct dial *dial = &connection->dial;
    parking_lend_options(&dial->parking, fd);
    int result = real(fd, level, name, value, length);
    int error = errno;
    parking_reclaim_options(&dial->parking, fd);
    if (result == 0 && tuned != TUNED_OPTION_COUNT)
        memcpy(&dial->tuning.options[tuned], value, sizeof(int));
    if (dial->call.is_open)
        dial_review_limit(dial);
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
    struct connection *connection = enter_if_pending(fd);
    int result = change_registration(epoll_fd, operation, fd, event);
    if (!connection)
        return result;
    connection->waiter_may_miss_timer = true;
    return leave(connection, result, errno);
}
