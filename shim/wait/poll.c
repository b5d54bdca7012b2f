#include "shim/wait/poll.h"

#include "shim/fd/mask.h"
#include "shim/fd/real.h"
#include "shim/fd/stream.h"
#include "shim/os/kernel.h"
#include "shim/os/signals.h"
#include "shim/wait/wait.h"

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

static bool is_hidden(const struct pollfd *entry, uint32_t disturbances)
{
    bool is_clear = !(entry->revents & (POLLERR | POLLHUP | POLLNVAL));
    return connection_hides_event(entry->fd, is_clear ? EVENT_PROVES_CONNECTION : EVENT_IS_UNCLEAR,
                                  disturbances);
}

static int sift_poll(void *context, int ready, uint32_t disturbances)
{
    const struct poll_set *set = context;
    int kept = 0;
    for (struct pollfd *entry = set->entries; ready > 0 && entry < set->entries + set->count;
         entry++) {
        if (entry->revents == 0)
            continue;
        ready--;
        if (is_hidden(entry, disturbances))
            entry->revents = 0;
        uint32_t events = (unsigned short)entry->revents;
        if (events != 0)
            entry->revents = (short)(events & ~stream_withheld_events(entry->fd, events));
        kept += entry->revents != 0;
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

int poll_finish(const struct wait *wait, int ready, struct pollfd *entries, nfds_t count)
{
    struct poll_set set = {entries, count};
    return wait_finish(wait, ready,
                       &(struct wait_method){sleep_in_poll, sift_poll, all_in_poll, &set, 0}, NULL);
}
