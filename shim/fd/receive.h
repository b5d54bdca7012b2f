/*
 * One path for the whole receive family. A receive is never retried. It is wrapped for faults, and
 * because a program may learn how its connect went by reading, without ever waiting.
 */
#pragma once

#include "shim/fd/link.h"
#include "shim/fd/transfer.h"

ALWAYS_INLINE bool receive_is_plain(int fd)
{
    if (unlikely(links_may_exist()))
        return false;
    return likely(!descriptors_are_watched()) ||
           likely(!descriptor_is_watched(descriptor_find(fd)));
}

ssize_t receive_on_slow_path(const struct transfer *transfer);
