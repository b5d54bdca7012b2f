/*
 * A program that exits with a failure just after a network call that was left alone probably failed
 * because of it. One line then names the setting that would have retried the call. Noting a call
 * takes no lock and no system call.
 */
#pragma once

#include "policy/retry.h"
#include "shim/os/fast_path.h"

enum hint_state {
    HINT_NONE,
    HINT_BEING_WRITTEN,
    HINT_HELD
};

extern _Atomic int hint_state;

/* A connect or lookup has failed, and was not retried. */
void hint_note_failure(const struct destination *destination, int error);

/* Any other call has ended, so the program got past that failure. */
static inline void hint_forget(void)
{
    if (unlikely(PEEK(hint_state) == HINT_HELD))
        hint_state = HINT_NONE;
}

/* One or the other, for a call that has ended. */
void hint_note_call(const struct retry *retry, bool is_injected);

/* Takes the lock itself, and only if there is something to say. */
void hint_give(int exit_status);
