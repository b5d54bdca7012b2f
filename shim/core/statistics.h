/* This process's counts, and the healthy path's way into them. */
#pragma once

#include "policy/counts.h"

extern struct count_table statistics;

extern _Thread_local _Atomic uint64_t *statistics_my_sends;
void statistics_choose_send_counter(void) __attribute__((cold));

/* Counts a send without a lock, and without a cache line that other threads write. */
static inline void statistics_count_plain_send(void)
{
    if (!statistics_my_sends)
        statistics_choose_send_counter();
    atomic_fetch_add_explicit(statistics_my_sends, 1, memory_order_relaxed);
}

/* The one row for the sends that no fault strikes, whatever their peer. */
struct count_row *statistics_send_row(void);

/* Moves the sends that were counted without a lock into that row. */
void statistics_collect_sends(void);

/* Counts, in its destination's row, a send or receive that a fault struck outside any call. */
void statistics_count_strike(const struct destination *destination, size_t bytes, int error);

/* Moves an open send, which has made `attempts`, from `row` to its destination's, and returns that.
 */
struct count_row *statistics_row_for_struck_send(struct count_row *row,
                                                 const struct destination *destination,
                                                 int64_t attempts);

/* Whether any network call has been counted. Needs no lock. */
bool statistics_is_used(void);

/* After a fork, or an exec that failed. */
void statistics_start_over(void);
