#pragma once

#include "shim/wait/wait.h"

#include <poll.h>

int poll_finish(const struct wait *wait, int ready, struct pollfd *entries, nfds_t count);

/* The whole of a poll that cannot be left to the kernel. */
int poll_watched(struct pollfd *entries, nfds_t count, int timeout_ms);
