/*
 * Sleeping the way a blocking system call would. nanosleep fails with EINTR even under SA_RESTART,
 * and a timerfd is a descriptor that the host could close or a siglongjmp leak. So the sleeper
 * holds its signals and waits for them itself: it then knows which one came, and none slips by
 * between two attempts.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

/* Blocks all signals but those that a fault raises, and saves the program's mask. */
void signals_hold(sigset_t *program_mask);
void signals_release(const sigset_t *program_mask);

enum restart {
    RESTART_AS_HANDLER_ASKS,
    RESTART_NEVER
};

/*
 * Sleeps with signals held, and runs the handlers that would restart a system call. Returns false
 * as soon as one would interrupt it; that handler runs at signals_release. A cancellation point.
 */
bool signals_sleep_until(int64_t end_ns, const sigset_t *program_mask, enum restart restart);

/* Sends this thread a signal, as the kernel does for a write to a dead stream. */
void signals_raise(int signal_number);

/* With signals held: which are waiting. Pass it to signals_discard_new after a write has failed. */
void signals_note_pending(sigset_t *pending);

/* Takes back a SIGPIPE or SIGXFSZ that our own write raised. Keeps errno. */
void signals_discard_new(const sigset_t *pending_before);
