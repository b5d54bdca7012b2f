/* select and pselect. */
#include "shim/core/serving.h"
#include "shim/fd/real.h"
#include "shim/wait/select.h"

/* `real` takes `timeout`, whose type depends on the function and on the size of time_t. */
struct select_call {
    void *real;
    bool takes_mask;
    void *timeout;
    int64_t timeout_ns;
    const sigset_t *mask;
};

static inline bool is_plain(int limit, const fd_set *reads)
{
    if (reads && limit > 0)
        serving_note_event_loop();
    return waits_are_plain();
}

static int forward(const struct select_call *call, int limit, fd_set *const *sets)
{
    if (call->takes_mask)
        return ((__typeof__(&pselect))call->real)(limit, sets[0], sets[1], sets[2], call->timeout,
                                                  call->mask);
    return ((__typeof__(&select))call->real)(limit, sets[0], sets[1], sets[2], call->timeout);
}

__attribute__((noinline)) static int select_watched(struct select_call call, int limit,
                                                    fd_set *reads, fd_set *writes,
                                                    fd_set *exceptions, int64_t *left_ns)
{
    struct select_sets sets = {.limit = limit, .programs = {reads, writes, exceptions}};
    if (!select_begin(&sets))
        return forward(&call, limit, sets.programs);
    struct wait wait = wait_begin(call.timeout_ns, call.mask);
    int ready = wait_may_forward(&wait) ? forward(&call, sets.limit, sets.copies) : WAIT_NOT_BEGUN;
    return select_finish(&wait, ready, &sets, left_ns);
}

/* glibc's select gives back the time that is left, as the kernel does; musl's does not. */
#ifdef __GLIBC__
#define GIVES_TIME_LEFT true
#else
#define GIVES_TIME_LEFT false
#endif

__attribute__((noinline)) static int select_with_timeval(int limit, fd_set *reads, fd_set *writes,
                                                         fd_set *exceptions,
                                                         struct timeval *timeout)
{
    int64_t left_ns = -1;
    struct select_call call = {REAL(select), false, timeout, WAIT_TIMEVAL(timeout), NULL};
    int ready = select_watched(call, limit, reads, writes, exceptions, &left_ns);
    if (GIVES_TIME_LEFT && timeout && left_ns >= 0)
        *timeout = (struct timeval){(time_t)(left_ns / SECOND),
                                    (suseconds_t)(left_ns % SECOND / MICROSECOND)};
    return ready;
}

EXPORT int select(int limit, fd_set *reads, fd_set *writes, fd_set *exceptions,
                  struct timeval *timeout)
{
    if (is_plain(limit, reads))
        return REAL(select)(limit, reads, writes, exceptions, timeout);
    return select_with_timeval(limit, reads, writes, exceptions, timeout);
}

EXPORT int pselect(int limit, fd_set *reads, fd_set *writes, fd_set *exceptions,
                   const struct timespec *timeout, const sigset_t *mask)
{
    if (is_plain(limit, reads))
        return REAL(pselect)(limit, reads, writes, exceptions, timeout, mask);
    struct select_call call = {REAL(pselect), true, (void *)timeout, WAIT_TIMESPEC(timeout), mask};
    return select_watched(call, limit, reads, writes, exceptions, NULL);
}

#ifdef HAS_TIME64_NAMES
EXPORT int __select64(int limit, fd_set *reads, fd_set *writes, fd_set *exceptions,
                      struct timeval64 *timeout)
{
    if (is_plain(limit, reads))
        return REAL(__select64)(limit, reads, writes, exceptions, timeout);
    int64_t left_ns = -1;
    struct select_call call = {REAL(__select64), false, timeout, WAIT_TIMEVAL(timeout), NULL};
    int ready = select_watched(call, limit, reads, writes, exceptions, &left_ns);
    if (timeout && left_ns >= 0)
        *timeout = (struct timeval64){left_ns / SECOND, left_ns % SECOND / MICROSECOND};
    return ready;
}

EXPORT int __pselect64(int limit, fd_set *reads, fd_set *writes, fd_set *exceptions,
                       const struct timespec64 *timeout, const sigset_t *mask)
{
    if (is_plain(limit, reads))
        return REAL(__pselect64)(limit, reads, writes, exceptions, timeout, mask);
    struct select_call call = {REAL(__pselect64), true, (void *)timeout, WAIT_TIMESPEC(timeout),
                               mask};
    return select_watched(call, limit, reads, writes, exceptions, NULL);
}
#endif
