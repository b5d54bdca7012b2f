/*
 * Holding a thread's signals while we work, and sleeping the way a blocking system call would.
 *
 * No signal is ever dequeued, so their order holds. But a thread that unblocks a signal takes it
 * from whichever thread the kernel had just woken for it, and that is nearly always the main one.
 * So other threads let the main thread go first, and sleep with its usual signals still blocked.
 */
#pragma once

#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Blocks all signals but those that a fault raises, and saves the program's mask. */
void signals_hold(sigset_t *program_mask);
void signals_release(const sigset_t *program_mask);

/*
 * How often a sleeper looks for what cannot wake it, such as the signals that it has left blocked.
 * Hundreds of threads look less often, or they would take a processor to do nothing.
 */
int64_t signals_look_interval_ns(void);
void signals_note_crowd(unsigned dials);

/* The mask for one sleep with signals held. Returns how long that may last, or UNLIMITED. */
int64_t signals_plan_sleep(const sigset_t *program_mask, sigset_t *sleep_mask);

enum restart {
    RESTART_AS_HANDLER_ASKS,
    RESTART_NEVER
};

/*
 * Sleeps with signals held, until `end_ns` or an event of `awaited`, and goes on through the
 * handlers that would restart a system call. Returns false for one that would interrupt it, which
 * has run or runs at signals_release. A cancellation point.
 */
bool signals_await(struct pollfd awaited, int64_t end_ns, const sigset_t *program_mask,
                   enum restart restart);

static inline bool signals_sleep_until(int64_t end_ns, const sigset_t *program_mask,
                                       enum restart restart)
{
    return signals_await((struct pollfd){.fd = -1}, end_ns, program_mask, restart);
}

/* With signals held: which are waiting. Pass it to signals_discard_new after a write has failed. */
void signals_note_pending(sigset_t *pending);
/* Takes back a SIGPIPE or SIGXFSZ that our own write raised. Keeps errno. */
void signals_discard_new(const sigset_t *pending_before);

/* Whether reading the program's memory is safe, where the kernel would just say EFAULT. */
bool memory_is_readable(const void *start, size_t size);
