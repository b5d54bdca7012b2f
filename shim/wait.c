#include "shim/wait.h"

#include "shim/pending_events.h"
#include "shim/runtime/signals.h"

#include <errno.h>

const struct timespec *wait_slice_as_timespec(int64_t timeout_ns, struct timespec *slice)
{
    *slice = (struct timespec){.tv_sec = (time_t)(timeout_ns / SECOND),
                               .tv_nsec = (long)(timeout_ns % SECOND)};
    return timeout_ns == UNLIMITED ? NULL : slice;
}

static int64_t end_of(const struct wait *wait)
{
    if (wait->timeout_ns == 0 || wait->timeout_ns == UNLIMITED)
        return wait->timeout_ns;
    return capped_sum(stopwatch_started_ns(wait->stopwatch), wait->timeout_ns);
}

int64_t wait_slice_until(int64_t end_ns)
{
    return end_ns == UNLIMITED ? UNLIMITED
                               : smaller(larger(end_ns - clock_now_ns(), 0), INT32_MAX * SECOND);
}

/* Signals arrive only inside a slice, so that none can slip between two and fail to end the wait.
 */
static int wait_in_slices(const struct wait *wait, const struct wait_method *method, int64_t end_ns)
{
    sigset_t program_mask;
    signals_hold(&program_mask);
    if (method->announce)
        method->announce(method->context);
    int ready;
    do {
        int64_t timer_ns = pending_run_timers(&program_mask);
        uint32_t disturbances = descriptor_disturbances;
        ready = method->sleep(method->context, wait_slice_until(smaller(end_ns, timer_ns)),
                              wait->mask ? wait->mask : &program_mask);
        if (ready > 0)
            ready = method->sift(method->context, ready, disturbances);
    } while (ready == 0 && wait_slice_until(end_ns) > 0);
    signals_release(&program_mask);
    return ready;
}

int wait_finish(const struct wait *wait, int ready, const struct wait_method *method,
                int64_t *left_ns)
{
    if (ready == 0 || ready == -1)
        return ready;
    int saved_errno = errno;
    ready = ready > 0 ? method->sift(method->context, ready, wait->disturbances) : 0;
    if (ready == 0) {
        int64_t end_ns = end_of(wait);
        ready = wait_in_slices(wait, method, end_ns);
        if (left_ns)
            *left_ns = larger(end_ns - clock_now_ns(), 0);
    }
    if (ready >= 0)
        errno = saved_errno;
    return ready;
}
