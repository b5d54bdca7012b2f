#include "shim/wait_epoll.h"

#include "shim/epoll_index.h"
#include "shim/pending_events.h"
#include "shim/real.h"
#include "shim/runtime/lock.h"

struct epoll_set {
    int fd;
    struct epoll_event *events;
    int capacity;
    bool has_asked_kernel;
};

static int sleep_in_epoll(void *context, int64_t timeout_ns, const sigset_t *mask)
{
    struct epoll_set *set = context;
    int timeout_ms =
        timeout_ns == UNLIMITED ? -1 : (int)((timeout_ns + MILLISECOND - 1) / MILLISECOND);
    set->has_asked_kernel = false;
    return REAL(epoll_pwait)(set->fd, set->events, set->capacity, timeout_ms, mask);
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

static bool is_filled_unseen(const struct epoll_set *set)
{
    const struct descriptor *descriptor = descriptor_find(set->fd);
    return !descriptor || !descriptor->is_known_set;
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
    if (!has_lead && !(is_filled_unseen(set) && descriptors_are_watched()))
        return 0;
    if (!set->has_asked_kernel && lock_enter()) {
        epoll_index_learn(set->fd);
        lock_leave();
    }
    set->has_asked_kernel = true;
    return epoll_index_find(set->fd, event->data.u64, fds);
}

/* Descriptors may share their data, so an event that shows no trouble is never taken away. */
static bool is_hidden(struct epoll_set *set, const struct epoll_event *event, uint32_t disturbances)
{
    int fds[EPOLL_INDEX_WAYS];
    int count = epoll_index_find(set->fd, event->data.u64, fds);
    if (count == 0)
        count = find_unseen(set, event, fds);
    enum event_meaning meaning =
        count == 1 && !is_troubled(event) ? EVENT_PROVES_CONNECTION : EVENT_IS_UNCLEAR;
    bool hidden = false;
    for (int i = 0; i < count; i++)
        if (pending_hides_event(fds[i], meaning, disturbances) && is_troubled(event))
            hidden |= epoll_rearm(set->fd, fds[i], descriptor_find(fds[i]));
    return hidden;
}

static int sift_epoll(void *context, int ready, uint32_t disturbances)
{
    struct epoll_set *set = context;
    int kept = 0;
    for (int i = 0; i < ready; i++)
        if (!is_hidden(set, &set->events[i], disturbances))
            set->events[kept++] = set->events[i];
    return kept;
}

int epoll_finish(struct wait wait, int ready, int epoll_fd, struct epoll_event *events,
                 int capacity)
{
    struct epoll_set set = {epoll_fd, events, capacity, false};
    /* A busy loop's events are there already, and taking them needs no clock and no signal mask. */
    if (ready == WAIT_NOT_BEGUN && !wait_has_timer_due()) {
        int at_once = sleep_in_epoll(&set, 0, wait.mask);
        ready = at_once != 0 ? at_once : WAIT_NOT_BEGUN;
    }
    return wait_finish(&wait, ready, &(struct wait_method){sleep_in_epoll, sift_epoll, &set}, NULL);
}
