#pragma once

#include "shim/wait/wait.h"

#include <sys/epoll.h>

int epoll_finish(const struct wait *wait, int ready, int epoll_fd, struct epoll_event *events,
                 int capacity);
