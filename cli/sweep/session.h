/* The processes of one run, which has a session to itself, as /proc shows them. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Sends a signal, which may be 0, to each that is alive. False if there is none. */
bool session_signal(pid_t session, int number);

/*
 * Whether, at this moment, the processes are waiting for a time-out of their own. While a peer is
 * silent any timer will do, since an event loop may wake often to look at the clock.
 */
bool session_is_within_timeout(pid_t session, bool peer_is_silent);
