/*
 * A failure is retried only while no stand-in would take the call. Stand-ins come from the other
 * addresses of a name, a host list, a rule's pool, and what the program has been seen to do.
 */
#pragma once

#include "shim/core/call_record.h"

/* For a TCP connect, before it is counted. A healthy one takes no lock or system call. */
void stand_ins_note_connect(const struct destination *destination, uintptr_t thread,
                            int64_t stopwatch);

/* Whether the call is of a kind that can have any. */
bool stand_ins_concern(const struct call *call);

/*
 * Why a call that is failing should get its error now, or REASON_NONE. It may probe. The first look
 * leaves the call only the budget of the walk that it carries on.
 */
enum reason stand_ins_look(struct call *call, const struct program *program, int64_t now_ns);

void stand_ins_note_attempt(const struct call *call, bool has_failed, int64_t now_ns);
void stand_ins_note_end(struct call *call, int64_t now_ns);
