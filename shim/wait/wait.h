/*
 * The one loop behind every kind of wait. While no timer is set, a wrapper makes the program's own
 * call and the loop only sifts its events. Otherwise the loop waits in slices, from timer to timer.
 */
#pragma once

#include "shim/core/timers.h"
#include "shim/fd/link.h"
#include "shim/fd/mask.h"
#include "shim/os/clock.h"

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

/* Whether no event can be one that we caused or must keep back, unless its socket is connecting. */
ALWAYS_INLINE bool events_are_untouched(uint32_t disturbances_before_wait)
{
    uint32_t disturbances = atomic_load_explicit(&descriptor_disturbances, memory_order_acquire);
    return ((disturbances ^ disturbances_before_wait) | PEEK(descriptors_masked) |
            PEEK(links_in_use)) == 0;
}

/*
 * Moves the socket on, and says whether the event may be one that we caused, which the program must
 * not see. If the event was real after all, the kernel will report it again.
 */
bool connection_hides_event(int fd, uint32_t disturbances_before_wait);

/* In place of a result: the program's own call was not made, or only its first sleep. */
enum {
    WAIT_NOT_BEGUN = -2,
    WAIT_GOES_ON = -3
};

/* A time-out that the kernel will refuse. */
#define WAIT_INVALID INT64_C(-1)

struct wait {
    int64_t timeout_ns;
    const sigset_t *mask; /* the program's choice for the wait, or NULL */
    int64_t stopwatch;
    uint32_t disturbances;
    int64_t first_sleep_ns; /* less than the time-out, if rules may change before that ends */
    /* Runtimes add their eventfd to a ppoll for one socket. With poll, as in libcurl, it ticks. */
    bool may_have_waker;
};

struct wait_method {
    /* Waits once. `timeout_ns` may be UNLIMITED. */
    int (*sleep)(void *context, int64_t timeout_ns, const sigset_t *mask);
    /* Drops the events that the program must not see, and returns how many are left. Keeps errno.
     */
    int (*sift)(void *context, int ready, uint32_t disturbances);
    /* Visits each descriptor until one gives false, and says if none did. NULL for epoll. */
    bool (*all_descriptors)(void *context, bool (*visit)(int fd));
    void *context;
    unsigned timer_group; /* of an epoll set */
};

static inline int64_t wait_timeout_from_ms(int timeout_ms)
{
    return timeout_ms < 0 ? UNLIMITED : timeout_ms * MILLISECOND;
}

static inline int64_t wait_timeout_from(int64_t seconds, int64_t fraction, int64_t unit_ns)
{
    /* select alone accepts a fraction of more than a second. */
    if (seconds < 0 || fraction < 0 || (unit_ns == 1 && fraction >= SECOND))
        return WAIT_INVALID;
    return capped_sum(capped_product(seconds, SECOND), capped_product(fraction, unit_ns));
}

#define WAIT_TIMESPEC(t) ((t) ? wait_timeout_from((t)->tv_sec, (t)->tv_nsec, 1) : UNLIMITED)
#define WAIT_TIMEVAL(t) \
    ((t) ? wait_timeout_from((t)->tv_sec, (t)->tv_usec, MICROSECOND) : UNLIMITED)

/* Whether a poll or a select can be left to the kernel altogether. */
ALWAYS_INLINE bool waits_are_plain(void)
{
    return !descriptors_are_watched() && !links_may_exist();
}

/* Returns how long a wait may sleep before it must do the chores again. */
int64_t wait_do_chores(void);

ALWAYS_INLINE struct wait wait_begin(int64_t timeout_ns, const sigset_t *mask)
{
    bool is_timed = timeout_ns > 0 && timeout_ns != UNLIMITED;
    int64_t first_sleep_ns =
        unlikely(links_may_exist()) ? smaller(timeout_ns, wait_do_chores()) : timeout_ns;
    return (struct wait){timeout_ns,
                         mask,
                         likely(is_timed) ? stopwatch_start() : 0,
                         atomic_load_explicit(&descriptor_disturbances, memory_order_acquire),
                         first_sleep_ns,
                         false};
}

/* By the coarse clock, so a loop that never sleeps may serve a timer a tick late. */
static inline bool wait_has_timer_due(void)
{
    return stopwatch_start() >= atomic_load_explicit(&timers_next_ns, memory_order_relaxed);
}

/* Whether the program's own call can be made as it is, without sleeping through a timer. */
ALWAYS_INLINE bool wait_may_forward(const struct wait *wait)
{
    int64_t next_ns = atomic_load_explicit(&timers_next_ns, memory_order_relaxed);
    if (likely(next_ns == UNLIMITED) && likely(wait->first_sleep_ns == wait->timeout_ns))
        return true;
    return wait->timeout_ns == WAIT_INVALID || (wait->timeout_ns == 0 && !wait_has_timer_due());
}

/* Whether one system call serves for the first sleep, as it would have for the program's own. */
static inline bool wait_needs_only_a_limit(const struct wait *wait, int ready)
{
    return unlikely(ready == WAIT_NOT_BEGUN) && timers_next_ns == UNLIMITED &&
           descriptors_masked == 0 && wait->first_sleep_ns < wait->timeout_ns;
}

/* Whether the result can go to the program without a look. */
ALWAYS_INLINE bool wait_is_over(const struct wait *wait, int ready)
{
    bool has_nothing_to_hide = !descriptors_are_watched();
    has_nothing_to_hide &= events_are_untouched(wait->disturbances);
    return (ready != WAIT_NOT_BEGUN) & (has_nothing_to_hide | (ready <= 0));
}

/*
 * Goes on from WAIT_NOT_BEGUN or WAIT_GOES_ON, and passes any other result on. `left_ns`, if not
 * NULL, gets what remains of the time-out once the loop has had to wait.
 */
int wait_go_on(const struct wait *wait, int ready, const struct wait_method *method,
               int64_t *left_ns);

/* The same after the program's own call. It is inline so that the sift is. */
ALWAYS_INLINE int wait_finish(const struct wait *wait, int ready, struct wait_method method,
                              int64_t *left_ns)
{
    if (likely(ready > 0)) {
        ready = method.sift(method.context, ready, wait->disturbances);
        if (likely(ready > 0))
            return ready;
        ready = WAIT_GOES_ON;
    }
    const struct wait_method in_memory = method;
    return wait_go_on(wait, ready, &in_memory, left_ns);
}

/* The time left, capped so that it fits every call's time-out. */
int64_t wait_slice_until(int64_t end_ns);

/* NULL for UNLIMITED. */
const struct timespec *wait_slice_as_timespec(int64_t timeout_ns, struct timespec *slice);
