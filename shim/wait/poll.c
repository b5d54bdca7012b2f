#include "shim/wait/poll.h"

#include "shim/fd/first_attempt.h"
#include "shim/fd/mask.h"
#include "shim/fd/real.h"
#include "shim/fd/stream.h"
#include "shim/os/kernel.h"
#include "shim/os/signals.h"
#include "shim/wait/wait.h"

#include <errno.h>

struct poll_set {
    struct pollfd *entries;
    nfds_t count;
};

enum {
    ENTRIES_ON_THE_STACK = 32
};

static bool has_masked_entry(const struct poll_set *set)
{
    if (descriptors_masked == 0 || set->count > INT32_MAX / sizeof *set->entries ||
        !memory_is_readable(set->entries, set->count * sizeof *set->entries))
        return false;
    for (nfds_t i = 0; i < set->count; i++)
        if (descriptor_masked_events(set->entries[i].fd, NULL))
            return true;
    return false;
}

/* The kernel gets a copy, since the program's entries are its own, even during the call. */
__attribute__((noinline)) static int sleep_with_masks(const struct poll_set *set,
                                                      int64_t timeout_ns, const sigset_t *mask)
{
    struct pollfd few[ENTRIES_ON_THE_STACK];
    size_t size = set->count * sizeof *few;
    struct pollfd *copies = size <= sizeof few ? few : kernel_allocate(size);
    int64_t until_ns = UNLIMITED;
    struct timespec slice;
    if (!copies)
        return -1;
    for (nfds_t i = 0; i < set->count; i++) {
        uint32_t masked = descriptor_masked_events(set->entries[i].fd, &until_ns);
        copies[i] = set->entries[i];
        copies[i].events = (short)((uint32_t)copies[i].events & ~masked);
        /* Nothing else keeps a hang-up out. */
        if ((masked & POLLHUP) && !(copies[i].events & EVENTS_OF_WRITES))
            copies[i].fd = -1;
    }
    timeout_ns = smaller(timeout_ns, wait_slice_until(until_ns));
    int ready = REAL(ppoll)(copies, set->count, wait_slice_as_timespec(timeout_ns, &slice), mask);
    for (nfds_t i = 0; i < set->count; i++)
        set->entries[i].revents = copies[i].revents;
    if (copies != few)
        kernel_free(copies, size);
    return ready;
}

static int sleep_in_poll(void *context, int64_t timeout_ns, const sigset_t *mask)
{
    const struct poll_set *set = context;
    struct timespec slice;
    if (has_masked_entry(set))
        return sleep_with_masks(set, timeout_ns, mask);
    return REAL(ppoll)(set->entries, set->count, wait_slice_as_timespec(timeout_ns, &slice), mask);
}

__attribute__((noinline)) static void sift_entry(struct pollfd *entry, uint32_t disturbances)
{
    int saved_errno = errno;
    uint32_t events = (unsigned short)entry->revents;
    if (connection_hides_event(entry->fd, disturbances))
        entry->revents = 0;
    else
        entry->revents = (short)(events & ~stream_withheld_events(entry->fd, events));
    errno = saved_errno;
}

ALWAYS_INLINE int sift_poll(void *context, int ready, uint32_t disturbances)
{
    const struct poll_set *set = context;
    int kept = 0;
    for (struct pollfd *entry = set->entries; entry < set->entries + set->count; entry++) {
        if (unlikely(entry->revents == 0))
            continue;
        struct descriptor *descriptor = descriptor_find(entry->fd);
        if (likely(!(entry->revents & (POLLERR | POLLHUP | POLLNVAL))))
            first_attempt_succeeded(descriptor);
        /* In this order, since a disturbance is marked before its watch ends. */
        if (unlikely(descriptor_is_watched(descriptor)) ||
            unlikely(!events_are_untouched(disturbances)) || unlikely(links_may_exist()))
            sift_entry(entry, disturbances);
        kept += entry->revents != 0;
        if (likely(--ready == 0))
            break;
    }
    return kept;
}

static bool all_in_poll(void *context, bool (*visit)(int fd))
{
    const struct poll_set *set = context;
    for (nfds_t i = 0; set->entries && i < set->count; i++)
        if (set->entries[i].fd >= 0 && !visit(set->entries[i].fd))
            return false;
    return true;
}

ALWAYS_INLINE int finish(const struct wait *wait, int ready, struct poll_set set)
{
    return wait_finish(wait, ready,
                       (struct wait_method){sleep_in_poll, sift_poll, all_in_poll, &set, 0}, NULL);
}

int poll_finish(const struct wait *wait, int ready, struct pollfd *entries, nfds_t count)
{
    return finish(wait, ready, (struct poll_set){entries, count});
}

int poll_watched(struct pollfd *entries, nfds_t count, int timeout_ms)
{
    struct wait wait = wait_begin(wait_timeout_from_ms(timeout_ms), NULL);
    int ready =
        likely(wait_may_forward(&wait)) ? REAL(poll)(entries, count, timeout_ms) : WAIT_NOT_BEGUN;
    return finish(&wait, ready, (struct poll_set){entries, count});
}
