/* The pending sockets' timers, soonest first. The lock must be held, but for timers_next_ns. */
#pragma once

#include "policy/base/number.h"

#include <stdatomic.h>

/* Starts as all zero. */
struct timer {
    size_t place; /* in the heap, from 1; 0 if it is not set */
};

/* UNLIMITED while there are none. */
extern _Atomic int64_t timers_next_ns;

/* UNLIMITED cancels it. Without memory the timer stays unset, and the backstop has to serve. */
void timer_set(struct timer *timer, int64_t due_ns);

/* NULL unless one is due. */
struct timer *timers_first_due(int64_t now_ns);

void timers_reset_after_fork(void);
