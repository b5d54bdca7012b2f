/* The part that waits play: they run the timers, and ask about each event before passing it on. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

/*
 * Makes a bounded number of the attempts that are due. Signals must be held. Returns when to come
 * back, or UNLIMITED.
 */
int64_t pending_run_timers(const sigset_t *program_mask);

/* A poll or select is about to sleep on this descriptor. */
void pending_note_awaited(int fd);

enum event_meaning {
    EVENT_PROVES_CONNECTION, /* ready, and without an error or a hang-up */
    EVENT_IS_UNCLEAR,
};

/*
 * Moves the socket on, and says whether the event may be one that we caused, which the program must
 * not see. If the event was real after all, the kernel will report it again.
 */
bool pending_hides_event(int fd, enum event_meaning meaning, uint32_t disturbances_before_wait);
