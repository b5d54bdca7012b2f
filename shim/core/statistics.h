/* This process's counts, and the healthy path's way into them. */
#pragma once

#include "policy/counts.h"

extern struct count_table statistics;

/* Counts a send without a lock, and without a cache line that other threads write. */
void statistics_count_plain_send(void);

/* The one row for sends, whatever their peer. */
struct count_row *statistics_send_row(void);

/* Moves the sends that were counted without a lock into that row. */
void statistics_collect_sends(void);

/* Whether any network call has been counted. Needs no lock. */
bool statistics_is_used(void);

/* After a fork, or an exec that failed. */
void statistics_start_over(void);
