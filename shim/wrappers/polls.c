/* poll and ppoll. Where the count is too big, libc's own check must get to abort the program. */
#include "shim/core/serving.h"
#include "shim/fd/real.h"
#include "shim/wait/poll.h"

static inline bool is_plain(nfds_t count)
{
    if (count > 1)
        serving_note_event_loop();
    return waits_are_plain();
}

EXPORT int poll(struct pollfd *entries, nfds_t count, int timeout_ms)
{
    return likely(is_plain(count)) ? REAL(poll)(entries, count, timeout_ms)
                                   : poll_watched(entries, count, timeout_ms);
}

/* `real` takes `timeout`, whose type depends on the size of the program's time_t. */
__attribute__((noinline)) static int ppoll_watched(void *real, struct pollfd *entries, nfds_t count,
                                                   const void *timeout, int64_t timeout_ns,
                                                   const sigset_t *mask)
{
    struct wait wait = wait_begin(timeout_ns, mask);
    wait.may_have_waker = count == 2;
    int ready = wait_may_forward(&wait) ? ((__typeof__(&ppoll))real)(entries, count, timeout, mask)
                                        : WAIT_NOT_BEGUN;
    return poll_finish(&wait, ready, entries, count);
}

EXPORT int ppoll(struct pollfd *entries, nfds_t count, const struct timespec *timeout,
                 const sigset_t *mask)
{
    if (is_plain(count))
        return REAL(ppoll)(entries, count, timeout, mask);
    return ppoll_watched(REAL(ppoll), entries, count, timeout, WAIT_TIMESPEC(timeout), mask);
}

#ifdef __GLIBC__
EXPORT int __poll_chk(struct pollfd *entries, nfds_t count, int timeout_ms, size_t room)
{
    if (is_plain(count) || count > room / sizeof *entries)
        return REAL(__poll_chk)(entries, count, timeout_ms, room);
    return poll_watched(entries, count, timeout_ms);
}

EXPORT int __ppoll_chk(struct pollfd *entries, nfds_t count, const struct timespec *timeout,
                       const sigset_t *mask, size_t room)
{
    if (is_plain(count) || count > room / sizeof *entries)
        return REAL(__ppoll_chk)(entries, count, timeout, mask, room);
    return ppoll_watched(REAL(ppoll), entries, count, timeout, WAIT_TIMESPEC(timeout), mask);
}
#endif

#ifdef HAS_TIME64_NAMES
EXPORT int __ppoll64(struct pollfd *entries, nfds_t count, const struct timespec64 *timeout,
                     const sigset_t *mask)
{
    if (is_plain(count))
        return REAL(__ppoll64)(entries, count, timeout, mask);
    return ppoll_watched(REAL(__ppoll64), entries, count, timeout, WAIT_TIMESPEC(timeout), mask);
}

EXPORT int __ppoll64_chk(struct pollfd *entries, nfds_t count, const struct timespec64 *timeout,
                         const sigset_t *mask, size_t room)
{
    if (is_plain(count) || count > room / sizeof *entries)
        return REAL(__ppoll64_chk)(entries, count, timeout, mask, room);
    return ppoll_watched(REAL(__ppoll64), entries, count, timeout, WAIT_TIMESPEC(timeout), mask);
}
#endif
