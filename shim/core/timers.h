/*
 * Timers, soonest first. Each belongs to a group, which stands for whoever waits for it, so that a
 * thread need wake only for its own. The lock must be held, but to read when one is next due.
 */
#pragma once

#include "policy/base/number.h"

#include <signal.h>
#include <stdatomic.h>

enum {
    TIMER_GROUPS = 2048
};

/* Starts as all zero. */
struct timer {
    /* For timers_run. It must set the timer anew, and returns whether that took system calls. */
    bool (*fire)(struct timer *timer, int64_t now_ns, const sigset_t *program_mask);
    unsigned place;               /* in the heap, from 1; 0 if it is not set */
    uint16_t group;               /* it takes effect at timer_set */
    uint16_t line;                /* from 1; 0 if it stands in none */
    struct timer *ahead, *behind; /* in its line, which is a ring */
};

/* UNLIMITED while there are none. */
extern _Atomic int64_t timers_next_ns;
/* The same for one group. It may be early, until timers_review_group. */
int64_t timers_next_in_group_ns(unsigned group);
void timers_review_group(unsigned group);

unsigned timer_group_of_this_thread(void);
static inline unsigned timer_group_of_epoll_set(unsigned set)
{
    return TIMER_GROUPS / 2 + set % (TIMER_GROUPS / 2);
}

/* UNLIMITED cancels it. Without memory the timer stays unset, and the backstop has to serve. */
void timer_set(struct timer *timer, int64_t due_ns);
/*
 * A crowd that waits for one thing need not all keep looking. The timers of a group that have one
 * key stand in line, and only the first is set for `due_ns`. Each of the others fires at its
 * `latest_ns`, or takes over from the one ahead when timer_set takes that out of the line.
 */
void timer_set_in_line(struct timer *timer, uint64_t key, int64_t due_ns, int64_t latest_ns);
/* Whether this timer would find such a line. */
bool timer_has_line(const struct timer *timer, uint64_t key);
/* Their `latest_ns` may no longer hold, so all that stand in line become due. */
void timers_break_up_lines(int64_t now_ns);

/* NULL unless one is due. */
struct timer *timers_first_due(int64_t now_ns);
/* Fires those that are due, for about a millisecond at most. Signals must be held. */
void timers_run(int64_t now_ns, const sigset_t *program_mask);

void timers_reset_after_fork(void);
