#include "policy/tally.h"

#include <string.h>

/* A row is filled in before it is published, so two threads that race waste one empty row. */
static struct tally_row *new_row(struct tally *tally, const struct destination *destination,
                                 uint64_t key)
{
    unsigned position = tally->used;
    do {
        if (position >= MAX_DESTINATIONS)
            return NULL;
    } while (!atomic_compare_exchange_weak(&tally->used, &position, position + 1));
    struct tally_row *row = &tally->rows[position];
    struct text label = text_in(row->label, sizeof row->label);
    destination_format(&label, destination);
    row->kind = destination->kind;
    row->key = key;
    return row;
}

/* Whoever claims the row labels it; meanwhile others can already count in it. */
static struct tally_row *others_row(struct tally *tally, enum call_kind kind)
{
    struct tally_row *row = &tally->others[kind];
    if (row->key == 0 && !atomic_exchange(&tally->others_claimed[kind], true)) {
        memcpy(row->label, OTHER_DESTINATIONS, sizeof OTHER_DESTINATIONS);
        row->kind = kind;
        row->key = others_key(kind);
    }
    return row;
}

struct tally_row *tally_row_for(struct tally *tally, const struct destination *destination)
{
    uint64_t key = destination_key(destination);
    struct tally_row *fresh = NULL;
    for (size_t slot = key % TALLY_INDEX_SIZE;; slot = (slot + 1) % TALLY_INDEX_SIZE) {
        uint16_t entry = atomic_load_explicit(&tally->index[slot], memory_order_acquire);
        if (entry == 0) {
            fresh = fresh ? fresh : new_row(tally, destination, key);
            if (!fresh)
                return others_row(tally, destination->kind);
            if (atomic_compare_exchange_strong(&tally->index[slot], &entry,
                                               (uint16_t)(fresh - tally->rows + 1)))
                return fresh;
        }
        if (tally->rows[entry - 1].key == key)
            return &tally->rows[entry - 1];
    }
}

struct tally_row *tally_next(struct tally *tally, size_t *cursor)
{
    for (size_t used = tally->used; *cursor < MAX_DESTINATIONS + CALL_KIND_COUNT;) {
        if (*cursor >= used && *cursor < MAX_DESTINATIONS)
            *cursor = MAX_DESTINATIONS;
        size_t position = (*cursor)++;
        struct tally_row *row = position < MAX_DESTINATIONS
                                    ? &tally->rows[position]
                                    : &tally->others[position - MAX_DESTINATIONS];
        if (row->key != 0)
            return row;
    }
    return NULL;
}

/* A call that began before tally_reset and ends after it takes its counter below zero. */
static uint64_t still_open(uint64_t calls)
{
    return calls > INT64_MAX ? 0 : calls;
}

void tally_read(const struct tally_row *row, bool at_exit, struct report_row *report)
{
    uint64_t plain = row->plain_successes;
    uint64_t unfinished = at_exit ? still_open(row->plain_unfinished) : 0;
    uint64_t *counts = report->counts;
    report->kind = row->kind;
    report->destination = row->label;
    report->last_error = row->last_error;
    report->unretried = row->unretried;
    memcpy(counts, row->counts, sizeof row->counts);
    counts[COUNT_ATTEMPTS] += plain + unfinished;
    counts[COUNT_SUCCEEDED] += plain;
    counts[COUNT_ABANDONED] += at_exit ? still_open(row->open_calls) + unfinished : 0;
    counts[COUNT_CALLS] = counts[COUNT_SUCCEEDED] + counts[COUNT_RECOVERED] + counts[COUNT_FAILED] +
                          counts[COUNT_ABANDONED];
}

void tally_reset(struct tally *tally)
{
    const size_t offset = offsetof(struct tally_row, counts);
    size_t cursor = 0;
    for (struct tally_row *row; (row = tally_next(tally, &cursor));) {
        row->plain_successes = 0;
        row->plain_unfinished = 0;
        row->has_calls = false;
        memset((char *)row + offset, 0, sizeof *row - offset);
    }
}
