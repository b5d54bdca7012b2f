/*
 * Watches what a thread does once it has been handed an error. If it dials something else at once,
 * it is failing over: that teaches a stand-in, and the new call carries on the old one's walk.
 */
#pragma once

#include "shim/core/call_record.h"

/* A call has ended without success. */
void hand_overs_note(const struct call *call, bool may_teach, int64_t now_ns);

/* Whether some thread may be acting on an error. Needs no lock. */
bool hand_overs_are_watched(int64_t stopwatch);

/* For every TCP connect while one may be. It takes the lock only if this thread has just been
 * handed an error. */
void hand_overs_follow(const struct destination *destination, uintptr_t thread, int64_t stopwatch);

/* Gives a call that has just been opened the walk that it carries on, if any. */
void hand_overs_inherit(struct call *call);

/* The row of a destination that a walk has just gone on to, or NULL. Needs no lock. */
extern struct count_row *_Atomic hand_overs_next_row;

/* A first attempt has succeeded there. Returns whether that is a recovery. */
bool hand_overs_end_walk(const struct count_row *row, int64_t now_ns);
