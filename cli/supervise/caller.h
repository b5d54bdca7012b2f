/* Reaching into the thread whose call is stopped. */
#pragma once

#include "policy/config/rule.h"

#include <sys/types.h>

/* A descriptor of ours for the very file that the thread has as `fd`, or -1. */
int caller_borrow(pid_t thread, int fd);

/* Returns how many bytes it could read. */
size_t caller_read(pid_t thread, uint64_t address, void *buffer, size_t size);

void caller_read_names(pid_t thread, struct program *program);

/* Tries all of this on a child that has not called exec. Names what failed, with errno; or NULL. */
const char *caller_find_missing_means(pid_t child, int fd);
