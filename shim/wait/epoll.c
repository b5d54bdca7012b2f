#include "shim/wait/epoll.h"

#include "shim/core/dial.h"
#include "shim/core/process.h"
#include "shim/fd/epoll_sets.h"
#include "shim/fd/first_attempt.h"
#include "shim/fd/mask.h"
#include "shim/fd/real.h"
#include "shim/fd/stream.h"
#include "shim/os/kernel.h"
#include "shim/wait/wait.h"

#include <errno.h>

struct epoll_set {
    int fd;
    struct epoll_event *events;
    int capacity;
    bool has_asked_kernel;
};

static int take_events(struct epoll_set *set)
{
    set->has_asked_kernel = false;
    return REAL(epoll_pwait)(set->fd, set->events, set->capacity, 0, NULL);
}

/* epoll_pwait would fail with EINTR for an ignored signal that came while signals were held. */
static int sleep_in_epoll(void *context, int64_t timeout_ns, const sigset_t *mask)
{
    struct epoll_set *set = context;
    struct timespec slice;
    int ready = take_events(set);
    if (ready != 0)
        return ready;
    ready = REAL(ppoll)(&(struct pollfd){.fd = set->fd, .events = POLLIN}, 1,
                        wait_slice_as_timespec(timeout_ns, &slice), mask);
    return ready > 0 ? take_events(set) : ready;
}

static bool is_troubled(const struct epoll_event *event)
{
    return event->events & (EPOLLERR | EPOLLHUP);
}

/* libuv registers through io_uring, with the descriptor as its data. */
static bool names_unregistered_socket(const struct epoll_set *set, const struct epoll_event *event)
{
    const struct descriptor *descriptor = descriptor_find(event->data.fd);
    struct epoll_event registered;
    return descriptor_is_watched(descriptor) &&
           !epoll_find_registration(descriptor, set->fd, &registered);
}

/* Asking the kernel lists the whole set, so it takes a failure, and a reason to suspect one. */
static int find_unseen(struct epoll_set *set, const struct epoll_event *event,
                       int fds[EPOLL_INDEX_WAYS])
{
    bool has_lead = names_unregistered_socket(set, event);
    if (!is_troubled(event)) {
        fds[0] = event->data.fd;
        return has_lead;
    }
    if (!has_lead && !(epoll_set_is_filled_unseen(set->fd) && descriptors_are_watched()))
        return 0;
    if (!set->has_asked_kernel && lock_enter()) {
        epoll_index_learn(set->fd);
        lock_leave();
    }
    set->has_asked_kernel = true;
    return epoll_index_find(set->fd, event->data.u64, fds);
}

/* A socket that fails gives the bits that it is registered for, so other bits are another's. */
static bool belongs_to_another(const struct epoll_set *set, int ready,
                               const struct epoll_event *event, int fd)
{
    struct epoll_event registered;
    if (!epoll_find_registration(descriptor_find(fd), set->fd, &registered) ||
        !((event->events & ~(registered.events | EPOLLERR | EPOLLHUP)) ||
          (registered.events & ~event->events & EPOLLOUT)))
        return false;
    for (const struct epoll_event *other = set->events; other < set->events + ready; other++)
        if (other != event && other->data.u64 == event->data.u64)
            return true;
    return false;
}

/* The lock keeps a close in another thread from coming between the look and the change. */
static bool rearm_unless_closed(const struct epoll_set *set, int fd)
{
    bool is_locked = lock_enter();
    bool is_rearmed = epoll_rearm(set->fd, fd, descriptor_find(fd));
    if (is_locked)
        lock_leave();
    return is_rearmed;
}

/*
 * Descriptors may share their data, so an event that shows no trouble is taken away only if the
 * socket shows it too: it is then of a connection that a check of readiness may be about to drop.
 */
static bool may_be_false(const struct epoll_event *event, int fd)
{
    return is_troubled(event) || (descriptor_watch(descriptor_find(fd)) == WATCH_DIALLING &&
                                  ((uint32_t)kernel_poll(fd, POLLIN | POLLOUT, 0) & event->events));
}

static bool is_hidden(struct epoll_set *set, int ready, const struct epoll_event *event,
                      uint32_t disturbances)
{
    int fds[EPOLL_INDEX_WAYS];
    int count = epoll_index_find(set->fd, event->data.u64, fds);
    if (count == 1 && !is_troubled(event))
        first_attempt_succeeded(descriptor_find(fds[0]));
    if (count == 0)
        count = find_unseen(set, event, fds);
    bool hidden = false;
    for (int i = 0; i < count; i++) {
        bool may_hide = may_be_false(event, fds[i]);
        if (connection_hides_event(fds[i], disturbances) && may_hide &&
            !belongs_to_another(set, ready, event, fds[i]))
            hidden |= rearm_unless_closed(set, fds[i]);
    }
    return hidden;
}

/* Takes from the event what a mask or a fault keeps back. False if the set cannot be quietened. */
static bool withhold(const struct epoll_set *set, struct epoll_event *event)
{
    int fds[EPOLL_INDEX_WAYS];
    int count = epoll_index_find(set->fd, event->data.u64, fds);
    if (count == 0 && links_in_use > 0) {
        const struct descriptor *descriptor = descriptor_find(event->data.fd);
        struct epoll_event registered;
        if (!descriptor || !descriptor->stream.link ||
            epoll_find_registration(descriptor, set->fd, &registered) ||
            !epoll_set_is_filled_unseen(set->fd))
            return true;
        event->events &= ~stream_withheld_events(event->data.fd, event->events);
        return event->events != 0;
    }
    for (int i = 0; i < count && event->events != 0; i++) {
        /* Descriptors may share their data. */
        if (count > 1 && !((uint32_t)kernel_poll(fds[i], POLLIN | POLLOUT, 0) & event->events))
            continue;
        uint32_t withheld = stream_withheld_events(fds[i], event->events);
        if ((withheld & event->events) && lock_enter()) {
            event->events = epoll_withhold(set->fd, fds[i], event->events, withheld,
                                           descriptor_masked_events(fds[i], NULL));
            lock_leave();
        }
    }
    return true;
}

__attribute__((noinline)) static int sift_closely(struct epoll_set *set, int ready,
                                                  uint32_t disturbances)
{
    int saved_errno = errno;
    bool is_quiet = true;
    for (int i = 0; i < ready; i++)
        if (is_hidden(set, ready, &set->events[i], disturbances))
            set->events[i].events = 0;
        else if (links_in_use > 0 || descriptors_masked > 0)
            is_quiet &= withhold(set, &set->events[i]);
    int kept = 0;
    for (int i = 0; i < ready; i++)
        if (set->events[i].events != 0)
            set->events[kept++] = set->events[i];
    /* A set that is filled through io_uring is not ours to alter, so it will say the same again. */
    if (kept == 0 && !is_quiet)
        kernel_sleep(MILLISECOND);
    errno = saved_errno;
    return kept;
}

/* While nothing has failed, an event matters only if it ends a first attempt. */
ALWAYS_INLINE int sift_epoll(void *context, int ready, uint32_t disturbances)
{
    struct epoll_set *set = context;
    if (unlikely(dials_exist() || !events_are_untouched(disturbances)))
        return sift_closely(set, ready, disturbances);
    for (const struct epoll_event *event = set->events; event < set->events + ready; event++) {
        if (!(event->events & (EPOLLOUT | EVENTS_OF_TROUBLE)) && !PEEK(epoll_index_has_had_reader))
            continue;
        int fds[EPOLL_INDEX_WAYS];
        int count = epoll_index_find(set->fd, event->data.u64, fds);
        struct descriptor *descriptor = descriptor_find(count == 1 ? fds[0] : event->data.fd);
        if (count == 1 && !is_troubled(event))
            first_attempt_succeeded(descriptor);
        if (unlikely(is_troubled(event) || count > 1 || descriptor_is_watched(descriptor)))
            return sift_closely(set, ready, disturbances);
    }
    return ready;
}

int epoll_finish(const struct wait *wait, int ready, int epoll_fd, struct epoll_event *events,
                 int capacity)
{
    struct epoll_set set = {epoll_fd, events, capacity, false};
    if (wait_needs_only_a_limit(wait, ready)) {
        int64_t limit_ms = smaller(wait->first_sleep_ns / MILLISECOND, INT32_MAX);
        ready = REAL(epoll_pwait)(epoll_fd, events, capacity, (int)limit_ms, wait->mask);
        ready = ready == 0 ? WAIT_GOES_ON : ready;
    }
    /* A busy loop's events are there already, and taking them needs no clock and no signal mask. */
    if (unlikely(ready == WAIT_NOT_BEGUN) && !wait_has_timer_due()) {
        int at_once = take_events(&set);
        ready = at_once != 0 ? at_once : WAIT_NOT_BEGUN;
    }
    return wait_finish(
        wait, ready,
        (struct wait_method){sleep_in_epoll, sift_epoll, NULL, &set,
                             timer_group_of_epoll_set((unsigned)epoll_set_name(epoll_fd))},
        NULL);
}
