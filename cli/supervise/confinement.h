/*
 * We must never make a connect that its caller could not have made. A TCP socket carries its own
 * network namespace, owner and cgroup, so that leaves what a security module knows of the caller:
 * its SELinux or AppArmor label, and its Landlock domain. Such callers make their own calls.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

void confinement_start(void);

/* The thread is about to call landlock_restrict_self. */
void confinement_note_landlock(pid_t thread);

bool confinement_differs(pid_t thread);

/* Whether a unix socket's name means to the thread what it does to us, and with our rights. */
bool confinement_shares_names(pid_t thread);
