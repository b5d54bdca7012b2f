/*
 * Keeps this process and its state files in step. Writes are queued, and made once the lock is
 * free; reads take no file lock. When a file cannot be used, the process goes on with what it knows
 * itself, and keeps its counts for the next try.
 */
#pragma once

#include "policy/breaker.h"
#include "policy/counts.h"
#include "shim/core/run_tree.h"

/* These two need no lock. The first follows settings_load. */
void shared_state_start(char *const *environment);
bool shared_state_is_on(void);

void shared_state_reset_after_fork(void);

/* Stores the new counts of every row. */
void shared_state_flush(bool at_exit);

/* The same from the healthy path: at most once a second, never waiting. Takes the lock itself. */
void shared_state_flush_now_and_then(int64_t stopwatch);

/* Stores the new counts of one row. */
void shared_state_flush_row(struct count_row *row);

/* Replaces `health` with what all processes know, if a file can be used. */
void shared_state_load_health(const struct count_row *row, uint64_t health_key,
                              struct health *health);

/* Stores a change in the health of a destination, and the new counts of its row. */
void shared_state_change_health(struct count_row *row, uint64_t health_key,
                                struct health_change change, const struct policy *policy);

/* What a call keeps of its entry among the waiting calls that `stats` shows. Starts as all zero. */
struct wait_entry {
    uint64_t number;
    int64_t renew_ns;
};

/* The call waits for `retry->due_ns`. Most of the time, the file knows enough already. */
void shared_state_begin_wait(struct wait_entry *entry, struct count_row *row, uint64_t health_key,
                             const struct retry *retry);
void shared_state_end_wait(struct wait_entry *entry);

/* A note of at most STATE_NOTE_SIZE bytes, for all processes. */
bool shared_state_read_note(uint64_t key, void *payload, size_t size);
void shared_state_write_note(uint64_t key, const void *payload, size_t size, int64_t lifetime_ns);

/*
 * Counts one more matching attempt of a fault rule, for all processes. 0 if it cannot. The attempt
 * depends on the answer, so this alone waits for a file while it holds the lock.
 */
int64_t shared_state_next_ordinal(uint64_t rule_key);
