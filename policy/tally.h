/* One process's counts, in bounded memory. Finding a row and counting in it take no lock. */
#pragma once

#include "policy/counts.h"

#include <stdatomic.h>

enum {
    MAX_DESTINATIONS = 2048,
    TALLY_INDEX_SIZE = 2 * MAX_DESTINATIONS,
    MAX_STATE_FILES = 2
};

struct tally_row {
    /* Calls whose one attempt succeeded unaided: the healthy path pays for one addition. */
    _Atomic uint64_t plain_successes;
    /* Calls whose first attempt is under way, or was left so, with no failure seen. */
    _Atomic uint64_t plain_unfinished;
    _Atomic bool has_calls; /* of any other sort */
    _Atomic uint64_t key;   /* 0 until the row is ready */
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
struct tally {
    _Atomic unsigned used;
    _Atomic bool others_claimed[CALL_KIND_COUNT];
    _Atomic uint16_t index[TALLY_INDEX_SIZE]; /* 1 + a row's position */
    struct tally_row rows[MAX_DESTINATIONS];
    struct tally_row others[CALL_KIND_COUNT];
};

/* Never NULL: past MAX_DESTINATIONS it is the row of the call's other destinations. */
struct tally_row *tally_row_for(struct tally *tally, const struct destination *destination);

/* Walks the rows that are ready, oldest first. `cursor` starts at 0; NULL ends the walk. */
struct tally_row *tally_next(struct tally *tally, size_t *cursor);

static inline void tally_count_plain_successes(struct tally_row *row, uint64_t count)
{
    atomic_fetch_add_explicit(&row->plain_successes, count, memory_order_relaxed);
}

/* Fills in all but the pid and the program. At exit, calls still open count as abandoned. */
void tally_read(const struct tally_row *row, bool at_exit, struct report_row *report);

void tally_reset(struct tally *tally);
