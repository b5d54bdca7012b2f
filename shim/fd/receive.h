/*
 * One path for the whole receive family. A receive is never retried. It is wrapped for faults, and
 * because a program may learn how its connect went by reading, without ever waiting.
 */
#pragma once

#include "shim/fd/link.h"
#include "shim/fd/transfer.h"

static inline bool receive_is_plain(int fd)
{
    return !links_may_exist() &&
           !(descriptors_are_watched() && descriptor_is_watched(descriptor_find(fd)));
}

ssize_t receive_on_slow_path(const struct transfer *transfer);
