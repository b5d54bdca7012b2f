#pragma once

#include "shim/wait/wait.h"

#include <poll.h>

int poll_finish(const struct wait *wait, int ready, struct pollfd *entries, nfds_t count);
