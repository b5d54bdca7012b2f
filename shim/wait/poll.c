#include "shim/wait/poll.h"

#include "shim/fd/real.h"
#include "shim/wait/wait.h"

struct poll_set {
    struct pollfd *entries;
    nfds_t count;
};

static int sleep_in_poll(void *context, int64_t timeout_ns, const sigset_t *mask)
{
    const struct poll_set *set = context;
    struct timespec slice;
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
        else
            kept++;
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
