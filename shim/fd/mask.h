/*
 * Keeps every kind of wait from reporting a descriptor, for a time. poll and select leave it out of
 * what they ask the kernel. An epoll set is altered when it reports a masked event, and is restored
 * when the mask ends, which wakes whoever waits on it.
 */
#pragma once

#include "shim/fd/descriptor.h"

#include <poll.h>

/* epoll's bits have the same values. A hang-up or an error is read, so it is masked with reads. */
enum {
    EVENTS_OF_TROUBLE = POLLERR | POLLHUP,
    EVENTS_OF_READS = POLLIN | POLLRDNORM | POLLRDBAND | POLLPRI | POLLRDHUP | EVENTS_OF_TROUBLE,
    EVENTS_OF_WRITES = POLLOUT | POLLWRNORM | POLLWRBAND,
};

extern _Atomic unsigned descriptors_masked;

/*
 * `events` is POLLIN, POLLOUT or both; 0 lifts the mask. `until_ns` may be UNLIMITED. A poll or a
 * select that is asleep in another thread notices only at the time that it knew. Needs the lock.
 */
void descriptor_mask(int fd, int events, int64_t until_ns);

/* The events that waits must not report. Brings `until_ns` forward to the mask's end, if given. */
uint32_t descriptor_masked_events(int fd, int64_t *until_ns);
