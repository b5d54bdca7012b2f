/* Learns the time-outs that a program keeps in its event loop, from the connects it abandons. */
#pragma once

#include "shim/core/call_record.h"

/* `successes` is how many calls to the destination have succeeded so far. */
void own_timeouts_note_abandoned(const struct call *call, uint64_t successes, int64_t now_ns);

/* For a call that is still waiting: when it has to end, or UNLIMITED. */
int64_t own_timeouts_end_ns(const struct call *call, uint64_t successes, int64_t now_ns);

/* Whether the program has given up on another call to the destination while this one waited. */
bool own_timeouts_have_struck(const struct call *call);
