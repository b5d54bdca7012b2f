#include "shim/fd/mask.h"

#include "shim/core/process.h"
#include "shim/fd/epoll_sets.h"

_Atomic unsigned descriptors_masked;

static bool expire(struct timer *timer, int64_t now_ns, const sigset_t *program_mask)
{
    (void)now_ns;
    (void)program_mask;
    descriptor_mask(((struct mask *)timer)->fd, 0, 0);
    return true;
}

void descriptor_mask(int fd, int events, int64_t until_ns)
{
    struct descriptor *descriptor = events ? descriptor_claim(fd) : descriptor_find(fd);
    if (!descriptor)
        return;
    struct mask *mask = &descriptor->stream.mask;
    uint32_t masked =
        (events & POLLIN ? EVENTS_OF_READS : 0) | (events & POLLOUT ? EVENTS_OF_WRITES : 0);
    uint32_t before = atomic_exchange(&mask->events, masked);
    if (!masked && !before)
        return;
    descriptors_masked += (unsigned)((masked != 0) - (before != 0));
    /* A fork leaves the timers behind, and the epoll sets are still the parent's. */
    if (mask->generation != process.generation)
        mask->timer = (struct timer){0};
    else if (before & ~masked)
        epoll_restore(fd, descriptor);
    mask->timer.fire = expire;
    int set_plus_one = descriptor->registrations[0].set_plus_one;
    mask->timer.group = set_plus_one ? timer_group_of_epoll_set((unsigned)set_plus_one - 1)
                                     : timer_group_of_this_thread();
    mask->fd = fd;
    mask->generation = process.generation;
    mask->until_ns = until_ns;
    descriptor->has_rare_notes = true;
    timer_set(&mask->timer, masked ? until_ns : UNLIMITED);
}

uint32_t descriptor_masked_events(int fd, int64_t *until_ns)
{
    const struct descriptor *descriptor = descriptors_masked > 0 ? descriptor_find(fd) : NULL;
    if (!descriptor || descriptor->stream.mask.generation != process.generation)
        return 0;
    uint32_t masked = descriptor->stream.mask.events;
    if (masked && until_ns)
        *until_ns = smaller(*until_ns, descriptor->stream.mask.until_ns);
    return masked;
}
