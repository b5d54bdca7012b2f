/* The host lists in a program's command line and environment. They are read only after a failure.
 */
#pragma once

#include "policy/host_list.h"

#include <sys/types.h>

/* `pid` is 0 for this process. What is over a second old is read again if `must_be_fresh`. */
const struct host_lists *host_lists_of(pid_t pid, bool must_be_fresh, int64_t now_ns);
