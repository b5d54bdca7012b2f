/*
 * The epoll family. Unlike poll, a wait must look again on return even if nothing was pending when
 * it began: another thread may have added a socket to the set meanwhile.
 */
#include "shim/core/serving.h"
#include "shim/fd/connection_calls.h"
#include "shim/fd/epoll_sets.h"
#include "shim/fd/real.h"
#include "shim/wait/epoll.h"

#include <errno.h>

/* A mask alters the registration, so the two must not cross. */
__attribute__((noinline)) static int control_under_rules(int epoll_fd, int operation, int fd,
                                                         struct epoll_event *event)
{
    bool is_locked = descriptor_masked_events(fd, NULL) && lock_enter();
    int result = REAL(epoll_ctl)(epoll_fd, operation, fd, event);
    int error = errno;
    struct descriptor *descriptor = result == 0 ? descriptor_claim(fd) : NULL;
    if (descriptor)
        epoll_note_registration(descriptor, epoll_fd, operation == EPOLL_CTL_DEL ? NULL : event);
    if (is_locked)
        lock_leave();
    if (descriptor && operation != EPOLL_CTL_DEL && link_of(fd))
        epoll_index_add(fd, descriptor);
    errno = error;
    return result;
}

EXPORT int epoll_ctl(int epoll_fd, int operation, int fd, struct epoll_event *event)
{
    epoll_set_note_control(epoll_fd);
    if (unlikely(descriptor_is_watched(descriptor_find(fd))))
        return connection_epoll_ctl(epoll_fd, operation, fd, event);
    if (unlikely(links_may_exist()))
        return control_under_rules(epoll_fd, operation, fd, event);
    int result = REAL(epoll_ctl)(epoll_fd, operation, fd, event);
    struct descriptor *descriptor = likely(result == 0) ? descriptor_claim(fd) : NULL;
    if (likely(descriptor))
        epoll_note_registration(descriptor, epoll_fd, operation == EPOLL_CTL_DEL ? NULL : event);
    return result;
}

ALWAYS_INLINE struct wait begin(int epoll_fd, int64_t timeout_ns, const sigset_t *mask)
{
    epoll_set_note_waiter(epoll_fd);
    return wait_begin(timeout_ns, mask);
}

ALWAYS_INLINE int finish(struct wait wait, int ready, int epoll_fd, struct epoll_event *events,
                         int capacity)
{
    /* Here, since a store just before the system call would hold it up. */
    serving_note_event_loop();
    if (likely(wait_is_over(&wait, ready)))
        return ready;
    /* Only a copy has its address taken, so that the wait itself stays in registers. */
    const struct wait in_memory = wait;
    return epoll_finish(&in_memory, ready, epoll_fd, events, capacity);
}

EXPORT int epoll_wait(int epoll_fd, struct epoll_event *events, int capacity, int timeout_ms)
{
    struct wait wait = begin(epoll_fd, wait_timeout_from_ms(timeout_ms), NULL);
    int ready = likely(wait_may_forward(&wait))
                    ? REAL(epoll_wait)(epoll_fd, events, capacity, timeout_ms)
                    : WAIT_NOT_BEGUN;
    return finish(wait, ready, epoll_fd, events, capacity);
}

EXPORT int epoll_pwait(int epoll_fd, struct epoll_event *events, int capacity, int timeout_ms,
                       const sigset_t *mask)
{
    struct wait wait = begin(epoll_fd, wait_timeout_from_ms(timeout_ms), mask);
    int ready = likely(wait_may_forward(&wait))
                    ? REAL(epoll_pwait)(epoll_fd, events, capacity, timeout_ms, mask)
                    : WAIT_NOT_BEGUN;
    return finish(wait, ready, epoll_fd, events, capacity);
}

EXPORT int epoll_pwait2(int epoll_fd, struct epoll_event *events, int capacity,
                        const struct timespec *timeout, const sigset_t *mask)
{
    struct wait wait = begin(epoll_fd, WAIT_TIMESPEC(timeout), mask);
    int ready = likely(wait_may_forward(&wait))
                    ? REAL(epoll_pwait2)(epoll_fd, events, capacity, timeout, mask)
                    : WAIT_NOT_BEGUN;
    return finish(wait, ready, epoll_fd, events, capacity);
}

#ifdef HAS_TIME64_NAMES
EXPORT int __epoll_pwait2_time64(int epoll_fd, struct epoll_event *events, int capacity,
                                 const struct timespec64 *timeout, const sigset_t *mask)
{
    struct wait wait = begin(epoll_fd, WAIT_TIMESPEC(timeout), mask);
    int ready = likely(wait_may_forward(&wait))
                    ? REAL(__epoll_pwait2_time64)(epoll_fd, events, capacity, timeout, mask)
                    : WAIT_NOT_BEGUN;
    return finish(wait, ready, epoll_fd, events, capacity);
}
#endif
