/* Whether this host lets a socket wait between attempts, found out by trying on loopback. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Prints what it found. `pid` picks the network namespace, and moves us there; 0 is our own. */
bool examine_host(pid_t pid);
