/*
 * Keeps this process's ledger and the RETRY_STATE file in step. When the file cannot be used, the
 * process goes on with what it knows itself, and keeps its counts for the next try.
 */
#pragma once

#include "policy/breaker.h"
#include "policy/counts.h"
#include "shim/core/state_file.h"

/*
 * Set by `retryshim run` to a second state file, which holds the counts of its process tree alone.
 * It may be out of reach, or gone before we are, so it is never created or complained of.
 */
#define TREE_STATE_VARIABLE "RETRYSHIM_TREE_STATE"

/* Counts go to both. Pauses and the counts of fault rules live in the first that can be used. */
enum store {
    STORE_USERS,
    STORE_TREES
};

/* One row's record, held under the file's lock. */
struct shared_row {
    enum store store;
    struct state_file file;
    struct state_record record;
    struct count_row *row;
    struct health *health; /* NULL if the row's health is not shared */
};

/* These two need no lock. The first follows settings_load. */
void shared_state_start(char *const *environment);
bool shared_state_is_on(void);

/* Replaces `health` with what all processes know. If it returns true, shared_state_end must follow.
 */
bool shared_state_begin(struct shared_row *shared, struct count_row *row, struct health *health);

/* Stores the row's new counts, and the health as the caller has left it. */
void shared_state_end(struct shared_row *shared, const struct policy *policy);

/* Stores the new counts of every row. */
void shared_state_flush(bool at_exit);

/* The same from the healthy path: at most once a second, never waiting. Takes the lock itself. */
void shared_state_flush_now_and_then(int64_t stopwatch);

/* Counts one more matching attempt of a fault rule, for all processes. 0 if it cannot. */
int64_t shared_state_next_ordinal(uint64_t rule_key);

/* A note of at most STATE_NOTE_SIZE bytes, for all processes. Neither waits for the file's lock. */
bool shared_state_read_note(uint64_t key, void *payload, size_t size);
void shared_state_write_note(uint64_t key, const void *payload, size_t size, int64_t lifetime_ns);
