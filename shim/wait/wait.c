#include "shim/wait/wait.h"

#include "shim/core/process.h"
#include "shim/fd/connection.h"
#include "shim/fd/relookup.h"
#include "shim/os/clock.h"
#include "shim/os/signals.h"

#include <errno.h>

/* About a millisecond of work each, after which the program's own events get their turn. */
enum {
    VISITS_IN_A_TURN = 32,
    POSTPONEMENTS_IN_A_TURN = 4096
};

static void run_due_timers(const sigset_t *program_mask)
{
    int64_t now_ns = clock_now_ns();
    int visits = 0;
    bool has_looked_up = false;
    for (int i = 0; i < POSTPONEMENTS_IN_A_TURN && visits < VISITS_IN_A_TURN; i++) {
        struct connection *connection = (struct connection *)timers_first_due(now_ns);
        if (!connection)
            return;
        if (dial_postpone(&connection->dial, now_ns))
            timer_set(&connection->timer, connection->dial.wake_ns);
        else if (!has_looked_up && relookup_if_due(&connection->dial, now_ns, program_mask))
            has_looked_up = true;
        else if (connection_visit(connection->first_alias, (struct visit){.is_uninvited = true})) {
            connection_advance(connection);
            connection->timer_caused_events |= connection->dial.was_disturbed;
            connection_leave(connection);
            visits++;
        }
    }
}

/*
 * Makes a bounded number of the attempts that are due. Signals must be held. Returns when to come
 * back, or UNLIMITED.
 */
static int64_t connection_run_timers(const sigset_t *program_mask)
{
    int64_t next_ns = timers_next_ns;
    if (next_ns == UNLIMITED || next_ns > clock_now_ns())
        return next_ns;
    if (!lock_enter())
        return UNLIMITED;
    run_due_timers(program_mask);
    lock_leave();
    return timers_next_ns;
}

void connection_note_awaited(int fd)
{
    struct descriptor *descriptor = descriptor_find(fd);
    if (descriptor_watch(descriptor) == WATCH_DIALLING && !descriptor->is_awaited)
        descriptor->is_awaited = true;
}

static void react(int fd)
{
    struct connection *connection = connection_visit(fd, (struct visit){.is_uninvited = true});
    if (!connection)
        return;
    /* A handler has jumped out of connect, or another thread looks: it can no longer stay idle. */
    dial_release(&connection->dial, clock_now_ns());
    connection_advance(connection);
    descriptor_find(fd)->is_awaited = true;
    connection->waiter_may_miss_timer = false;
    connection_leave(connection);
}

bool connection_hides_event(int fd, enum event_meaning meaning, uint32_t disturbances_before_wait)
{
    struct descriptor *descriptor = descriptor_find(fd);
    if (!descriptor)
        return false;
    if (meaning == EVENT_PROVES_CONNECTION && descriptor_watch(descriptor) == WATCH_FIRST_ATTEMPT)
        first_attempt_succeeded(descriptor);
    if (descriptor_is_watched(descriptor) && lock_enter()) {
        react(fd);
        lock_leave();
    }
    return descriptor_was_disturbed_since(descriptor, disturbances_before_wait);
}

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
        int64_t timer_ns = connection_run_timers(&program_mask);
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
