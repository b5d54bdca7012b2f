#include "shim/wait/wait.h"

#include "shim/core/process.h"
#include "shim/fd/connection.h"
#include "shim/os/kernel.h"
#include "shim/os/signals.h"

#include <errno.h>

/* A wait that has not woken this long after its promise was cancelled, or left by a jump. */
#define PROMISE_SLACK_NS (100 * MILLISECOND)

/* Some wait has promised to wake by then, for the timers of sockets that nobody waits on. */
static _Atomic int64_t promised_ns = UNLIMITED;

/* Returns whether the dial is still connecting, and so has no event to show or mask. */
static bool react(int fd)
{
    struct descriptor *connection = connection_visit(fd, (struct visit){.is_uninvited = true});
    if (!connection)
        return false;
    /* A handler has jumped out of connect, or another thread looks: it can no longer stay idle. */
    dial_release(connection->dial, clock_now_ns());
    connection_advance(connection);
    struct dial_status status = dial_status(connection->dial);
    bool is_under_way = status.outcome == DIAL_UNDER_WAY && !status.allowed && !status.masked;
    connection->awaited_by_plus_one = timer_group_of_this_thread() + 1;
    connection->waiter_may_miss_timer = false;
    connection_leave(connection);
    return is_under_way;
}

bool connection_hides_event(int fd, uint32_t disturbances_before_wait)
{
    struct descriptor *descriptor = descriptor_find(fd);
    if (!descriptor)
        return false;
    bool is_under_way = false;
    if (descriptor_is_watched(descriptor) && lock_enter()) {
        is_under_way = react(fd);
        lock_leave();
    }
    return is_under_way || descriptor_was_disturbed_since(descriptor, disturbances_before_wait);
}

/* Makes a dialling socket's timer this thread's. */
static bool claim_timer(int fd)
{
    if (!connection_may_exist(fd))
        return true;
    unsigned group = timer_group_of_this_thread();
    struct descriptor *descriptor = descriptor_find(fd);
    if (descriptor_watch(descriptor) != WATCH_DIALLING ||
        descriptor->awaited_by_plus_one == group + 1 || !lock_enter())
        return true;
    if (connection_visit(fd, (struct visit){0})) {
        descriptor->awaited_by_plus_one = group + 1;
        connection_leave(descriptor);
    }
    lock_leave();
    return true;
}

static bool is_connecting(int fd)
{
    return descriptor_is_watched(descriptor_find(fd));
}

/* An eventfd is of no file type. */
static bool is_connecting_or_waker(int fd)
{
    struct file_status status;
    return is_connecting(fd) || (kernel_status_of_fd(fd, &status) && status.type == 0);
}

static bool time_out(int fd)
{
    if (descriptor_watch(descriptor_find(fd)) != WATCH_DIALLING || !lock_enter())
        return true;
    struct descriptor *connection = connection_visit(fd, (struct visit){0});
    if (connection) {
        dial_time_out(connection->dial, clock_now_ns());
        connection_leave(connection);
    }
    lock_leave();
    return true;
}

/* A hook's own waits are not the program's. */
int64_t wait_do_chores(void)
{
    if (lock_is_mine)
        return UNLIMITED;
    links_do_chores();
    return links_time_to_chores_ns();
}

/* One wait, from its first slice to its last. */
struct slices {
    const struct wait *wait;
    const struct wait_method *method;
    unsigned thread_group;
    bool holds_signals;
    sigset_t program_mask;
};

/* Held from the first attempt on, so that none slips between two slices and fails to end the wait.
 */
static void hold_signals(struct slices *slices)
{
    if (!slices->holds_signals)
        signals_hold(&slices->program_mask);
    slices->holds_signals = true;
}

static int64_t own_timer_ns(const struct slices *slices)
{
    int64_t threads_ns = timers_next_in_group_ns(slices->thread_group);
    unsigned set_group = slices->method->timer_group;
    return set_group ? smaller(threads_ns, timers_next_in_group_ns(set_group)) : threads_ns;
}

/*
 * Runs the timers that are due, and returns when to wake for the next. A wait serves the sockets
 * that it waits on. One wait at a time serves all the rest too, and gets its promise in `promise`.
 */
static int64_t run_timers(struct slices *slices, int64_t *promise)
{
    if (timers_next_ns == UNLIMITED)
        return UNLIMITED;
    int64_t now_ns = clock_now_ns();
    int64_t others_ns = promised_ns;
    bool serves_all = others_ns > timers_next_ns || now_ns - PROMISE_SLACK_NS > others_ns;
    if (own_timer_ns(slices) <= now_ns || (serves_all && timers_next_ns <= now_ns)) {
        hold_signals(slices);
        if (!lock_enter())
            return UNLIMITED;
        timers_run(now_ns, &slices->program_mask);
        if (!serves_all) {
            timers_review_group(slices->thread_group);
            timers_review_group(slices->method->timer_group);
        }
        lock_leave();
    }
    if (!serves_all)
        return own_timer_ns(slices);
    *promise = timers_next_ns;
    promised_ns = *promise;
    return *promise;
}

static int wait_once(struct slices *slices, int64_t end_ns)
{
    const struct wait_method *method = slices->method;
    int64_t promise = 0;
    int64_t slice_ns = links_may_exist() ? wait_do_chores() : UNLIMITED;
    slice_ns = smaller(slice_ns, wait_slice_until(smaller(end_ns, run_timers(slices, &promise))));
    const sigset_t *mask = slices->wait->mask;
    sigset_t sleep_mask;
    if (slices->holds_signals && !mask) {
        slice_ns = smaller(slice_ns, signals_plan_sleep(&slices->program_mask, &sleep_mask));
        mask = &sleep_mask;
    }
    uint32_t disturbances = descriptor_disturbances;
    int ready = method->sleep(method->context, slice_ns, mask);
    atomic_compare_exchange_strong(&promised_ns, &promise, UNLIMITED);
    return ready > 0 ? method->sift(method->context, ready, disturbances) : ready;
}

static int wait_in_slices(const struct wait *wait, const struct wait_method *method, int64_t end_ns,
                          bool has_slept)
{
    struct slices slices = {wait, method, timer_group_of_this_thread(), .holds_signals = false};
    if (method->all_descriptors)
        method->all_descriptors(method->context, claim_timer);
    if (has_slept || own_timer_ns(&slices) < end_ns)
        hold_signals(&slices);
    int ready;
    while ((ready = wait_once(&slices, end_ns)) == 0 && wait_slice_until(end_ns) > 0)
        hold_signals(&slices);

    /* A wait for nothing but connects is their time-out, and must not hide a refusal. */
    if (ready == 0 && wait->timeout_ns >= SHORTEST_OWN_TIMEOUT_NS && method->all_descriptors &&
        method->all_descriptors(method->context,
                                wait->may_have_waker ? is_connecting_or_waker : is_connecting)) {
        method->all_descriptors(method->context, time_out);
        ready = wait_once(&slices, 0);
    }
    if (slices.holds_signals)
        signals_release(&slices.program_mask);
    return ready;
}

const struct timespec *wait_slice_as_timespec(int64_t timeout_ns, struct timespec *slice)
{
    *slice = (struct timespec){.tv_sec = (time_t)(timeout_ns / SECOND),
                               .tv_nsec = (long)(timeout_ns % SECOND)};
    return timeout_ns == UNLIMITED ? NULL : slice;
}

int64_t wait_slice_until(int64_t end_ns)
{
    return end_ns == UNLIMITED ? UNLIMITED
                               : smaller(larger(end_ns - clock_now_ns(), 0), INT32_MAX * SECOND);
}

int wait_go_on(const struct wait *wait, int ready, const struct wait_method *method,
               int64_t *left_ns)
{
    if (wait_needs_only_a_limit(wait, ready)) {
        ready = method->sleep(method->context, wait->first_sleep_ns, wait->mask);
        if (ready > 0)
            ready = method->sift(method->context, ready, wait->disturbances);
        ready = ready == 0 ? WAIT_GOES_ON : ready;
        if (left_ns && wait->timeout_ns != UNLIMITED)
            *left_ns = larger(wait->timeout_ns - (stopwatch_start() - wait->stopwatch), 0);
    }
    if (ready != WAIT_NOT_BEGUN && ready != WAIT_GOES_ON)
        return ready;
    int saved_errno = errno;
    int64_t end_ns = wait->timeout_ns == 0 || wait->timeout_ns == UNLIMITED
                         ? wait->timeout_ns
                         : capped_sum(stopwatch_started_ns(wait->stopwatch), wait->timeout_ns);
    ready = wait_in_slices(wait, method, end_ns, ready == WAIT_GOES_ON);
    if (left_ns)
        *left_ns = larger(end_ns - clock_now_ns(), 0);
    if (ready >= 0)
        errno = saved_errno;
    return ready;
}
