/*
 * The one lock. It is taken only once something has failed or needs special care; the healthy path
 * never sees it. Its holder has signals blocked and cancellation off, so no handler can find it
 * held or jump out from under it. Runtime functions expect it held unless they say otherwise.
 */
#pragma once

#include <stdbool.h>

extern _Thread_local bool lock_is_mine;

/*
 * False if the caller must stand aside: it is a hook, which runs under the lock, or a vfork child,
 * which shares our memory but not our descriptors.
 */
bool lock_enter(void);

/* Puts errno back as it was at lock_enter. Does nothing if that failed. */
void lock_leave(void);

void lock_reset_after_fork(void);
