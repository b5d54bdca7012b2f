/* The figures that every table, report and state file holds for a call and a destination. */
#pragma once

#include "policy/base/destination.h"
#include "policy/reason.h"

#include <stdatomic.h>

/* In the order of a report's fields, and of a state file's. Both keep the bytes apart, last. */
enum count {
    COUNT_CALLS,
    COUNT_ATTEMPTS,
    COUNT_SUCCEEDED,
    COUNT_RECOVERED,
    COUNT_FAILED,
    COUNT_ABANDONED,
    COUNT_INJECTED,
    COUNT_WAITED, /* held in nanoseconds, and shown in milliseconds */
    COUNT_BYTES,  /* of the sends and receives that a fault struck */
    COUNTS_IN_A_ROW
};

/* The destination of the row that sums those for which there was no room. */
#define OTHER_DESTINATIONS "(others)"

/* No destination has this key, since theirs have the top bit set. */
static inline uint64_t others_key(enum call_kind kind)
{
    return call_kinds[kind].stored_number + 1U;
}

/* Its strings are printable. */
struct report_row {
    long pid;
    const char *program;
    enum call_kind kind;
    const char *destination;
    uint64_t counts[COUNTS_IN_A_ROW];
    int last_error;
    enum reason unretried; /* why a failure was last left alone */
};

const char *count_name(enum count count);

/* In the unit that count_name gives. */
uint64_t count_shown(const struct report_row *row, enum count count);

/* Whether anything in the row was retried, waited for or injected. */
bool row_is_eventful(const struct report_row *row);

/* One process's counts, in bounded memory. Finding a row and counting in it take no lock. */

enum {
    MAX_DESTINATIONS = 2048,
    COUNT_TABLE_INDEX_SIZE = 2 * MAX_DESTINATIONS,
    MAX_STATE_FILES = 2
};

struct count_row {
    /* Calls whose one attempt succeeded unaided: the healthy path pays for one addition. */
    _Atomic uint64_t plain_successes;
    /* Calls whose first attempt is under way, or was left so, with no failure seen. */
    _Atomic uint64_t plain_unfinished;
    _Atomic uint64_t healthy_key; /* the breaker's key for the latest success */
    _Atomic bool has_calls;       /* of any other sort */
    _Atomic uint64_t key;         /* 0 until the row is ready */
    enum call_kind kind;
    char label[LABEL_SIZE];

    /* The rest belongs to the holder of the caller's lock. */
    uint64_t counts[COUNTS_IN_A_ROW];
    uint64_t open_calls;
    int last_error;
    enum reason unretried;
    uint64_t shared[MAX_STATE_FILES][COUNTS_IN_A_ROW]; /* how much of each count a file has */
};

/* Starts as all zero. */
struct count_table {
    _Atomic unsigned used;
    _Atomic bool others_claimed[CALL_KIND_COUNT];
    _Atomic uint16_t index[COUNT_TABLE_INDEX_SIZE]; /* 1 + a row's position */
    struct count_row rows[MAX_DESTINATIONS];
    struct count_row others[CALL_KIND_COUNT];
};

/* Never NULL: past MAX_DESTINATIONS it is the row of the call's other destinations. */
struct count_row *counts_row_for(struct count_table *table, const struct destination *destination);

/* Walks the rows that are ready, oldest first. `cursor` starts at 0; NULL ends the walk. */
struct count_row *counts_next(struct count_table *table, size_t *cursor);

static inline void counts_add_plain_successes(struct count_row *row, uint64_t count)
{
    atomic_fetch_add_explicit(&row->plain_successes, count, memory_order_relaxed);
}

/* Fills in all but the pid and the program. At exit, calls still open count as abandoned. */
void counts_read(const struct count_row *row, bool at_exit, struct report_row *report);

void counts_reset(struct count_table *table);
