#include "shim/pending_calls.h"

#include "shim/epoll_index.h"
#include "shim/first_attempt.h"
#include "shim/pending.h"
#include "shim/real.h"
#include "shim/runtime/clock.h"
#include "shim/runtime/lock.h"

#include <errno.h>
#include <string.h>

/* Returns with the lock held, unless it returns NULL. */
static struct pending *enter(int fd, struct visit visit)
{
    if (!lock_enter())
        return NULL;
    struct pending *pending = pending_visit(fd, visit);
    if (!pending)
        lock_leave();
    return pending;
}

/* Passes on the result of a real call that was made under the lock. */
static int leave(struct pending *pending, int result, int error)
{
    pending_leave(pending);
    lock_leave();
    if (result < 0)
        errno = error;
    return result;
}

void pending_before_close(int fd)
{
    struct pending *pending =
        first_attempt_abandoned(descriptor_find(fd)) ? NULL : enter(fd, (struct visit){0});
    if (!pending)
        return;
    pending_remove_alias(pending, fd);
    lock_leave();
}

void pending_before_abort(int fd, enum abort how)
{
    struct pending *pending = enter(fd, (struct visit){0});
    if (!pending)
        return;
    /* After a shutdown a failure stays to be read, as the kernel's does. */
    if (how == ABORT_SHUTDOWN && dial_has_ended(&pending->dial))
        pending_leave(pending);
    else
        pending_end(pending);
    lock_leave();
}

void pending_after_dup(int old_fd, int new_fd)
{
    struct pending *pending = enter(old_fd, (struct visit){0});
    if (!pending)
        return;
    pending_add_alias(pending, new_fd);
    leave(pending, 0, 0);
}

int pending_control_flags(int (*real)(int, int, ...), int fd, int command, void *argument)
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
static int error_for_reader(struct pending *pending)
{
    if (pending->is_inherited)
        pending_advance(pending);
    else
        dial_advance_for_reader(&pending->dial, pending_may_have_misled(pending), clock_now_ns());
    if (pending->dial.phase == DIAL_FAILED)
        return pending_take_error(pending);
    int error = pending->dial.phase == DIAL_CONNECTED ? socket_take_error(pending->dial.fd) : 0;
    pending_leave(pending);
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
    struct pending *pending = error != 0 ? enter(fd, visit) : NULL;
    if (pending) {
        error_for_reader(pending);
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
    struct pending *pending = enter(fd, (struct visit){0});
    if (!pending)
        return real(fd, SOL_SOCKET, SO_ERROR, value, length);
    int error = error_for_reader(pending);
    lock_leave();
    memcpy(value, &error, *length);
    return 0;
}

static struct pending *enter_if_pending(int fd)
{
    bool is_pending = descriptor_watch(descriptor_find(fd)) == WATCH_PENDING;
    return is_pending ? enter(fd, (struct visit){0}) : NULL;
}

int pending_getsockopt(getsockopt_function *real, int fd, int level, int name, void *value,
                       socklen_t *length)
{
    if (level == SOL_SOCKET && name == SO_ERROR)
        return read_error(real, fd, value, length);
    struct pending *pending = parking_borrows(level, name) ? enter_if_pending(fd) : NULL;
    if (!pending)
        return real(fd, level, name, value, length);
    parking_lend_options(&pending->dial.parking, fd);
    int result = real(fd, level, name, value, length);
    int error = errno;
    parking_reclaim_options(&pending->dial.parking, fd);
    return leave(pending, result, error);
}

int pending_setsockopt(setsockopt_function *real, int fd, int level, int name, const void *value,
                       socklen_t length)
{
    enum tuned_option tuned = tuning_option_for(level, name);
    bool matters = tuned != TUNED_OPTION_COUNT || parking_borrows(level, name);
    struct pending *pending = matters ? enter_if_pending(fd) : NULL;
    if (!pending)
        return real(fd, level, name, value, length);
    struct dial *dial = &pending->dial;
    parking_lend_options(&dial->parking, fd);
    int result = real(fd, level, name, value, length);
    int error = errno;
    parking_reclaim_options(&dial->parking, fd);
    if (result == 0 && tuned != TUNED_OPTION_COUNT)
        memcpy(&dial->tuning.options[tuned], value, sizeof(int));
    if (dial->call.is_open)
        dial_review_limit(dial);
    return leave(pending, result, error);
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

int pending_epoll_ctl(int epoll_fd, int operation, int fd, struct epoll_event *event)
{
    struct pending *pending = enter_if_pending(fd);
    int result = change_registration(epoll_fd, operation, fd, event);
    if (!pending)
        return result;
    pending->is_unheard = true;
    return leave(pending, result, errno);
}
