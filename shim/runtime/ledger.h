/* This process's counts and failing destinations, and the healthy path's way into them. */
#pragma once

#include "policy/health.h"
#include "policy/tally.h"

extern struct tally ledger_tally;
extern struct health_table ledger_health;

/* Set once a call of that kind has failed; until then no success need look at ledger_health. */
extern _Atomic bool ledger_has_failed[CALL_KIND_COUNT];

/* Counts a first attempt that succeeded, and ends any pause. Takes the lock only to do the latter.
 */
void ledger_note_plain_success(struct tally_row *row, uint64_t health_key);

/* The same for a call that has just ended, which may also bring the state file up to date. */
void ledger_count_plain_success(const struct destination *destination, int64_t stopwatch);

/* Ends a pause, if there is one. Takes the lock only then. */
void ledger_note_healthy(uint64_t health_key);

/* Counts a send without a lock, and without a cache line that other threads write. */
void ledger_count_plain_send(void);

/* The one row for sends, whatever their peer. */
struct tally_row *ledger_send_row(void);

/* Moves the sends that were counted without a lock into that row. */
void ledger_collect_sends(void);

/* Whether any network call has been counted. Needs no lock. */
bool ledger_is_used(void);

/* After a fork, or an exec that failed. */
void ledger_start_over(void);
