#include "policy/counts.h"

#include "policy/base/number.h"

#include <string.h>

const char *count_name(enum count count)
{
    static const char names[COUNTS_IN_A_ROW][10] = {
        "calls",     "attempts", "succeeded", "recovered", "failed",
        "abandoned", "injected", "waited_ms", "bytes",
    };
    return names[count];
}

uint64_t count_shown(const struct report_row *row, enum count count)
{
    uint64_t value = row->counts[count];
    return count == COUNT_WAITED ? (value + MILLISECOND / 2) / MILLISECOND : value;
}

bool row_is_eventful(const struct report_row *row)
{
    return row->counts[COUNT_ATTEMPTS] > row->counts[COUNT_CALLS] ||
           row->counts[COUNT_WAITED] > 0 || row->counts[COUNT_INJECTED] > 0;
}

/* A row is filled in before it is published, so two threads that race waste one empty row. */
static struct count_row *new_row(struct count_table *table, const struct destination *destination,
                                 uint64_t key)
{
    unsigned position = table->used;
    do {
        if (position >= MAX_DESTINATIONS)
            return NULL;
    } while (!atomic_compare_exchange_weak(&table->used, &position, position + 1));
    struct count_row *row = &table->rows[position];
    struct text label = text_in(row->label, sizeof row->label);
    destination_format(&label, destination);
    row->kind = destination->kind;
    row->key = key;
    return row;
}

/* Whoever claims the row labels it; meanwhile others can already count in it. */
static struct count_row *others_row(struct count_table *table, enum call_kind kind)
{
    struct count_row *row = &table->others[kind];
    if (row->key == 0 && !atomic_exchange(&table->others_claimed[kind], true)) {
        memcpy(row->label, OTHER_DESTINATIONS, sizeof OTHER_DESTINATIONS);
        row->kind = kind;
        row->key = others_key(kind);
    }
    return row;
}

struct count_row *counts_row_for(struct count_table *table, const struct destination *destination)
{
    uint64_t key = destination_key(destination);
    struct count_row *fresh = NULL;
    for (size_t slot = key % COUNT_TABLE_INDEX_SIZE;; slot = (slot + 1) % COUNT_TABLE_INDEX_SIZE) {
        uint16_t entry = atomic_load_explicit(&table->index[slot], memory_order_acquire);
        if (entry == 0) {
            fresh = fresh ? fresh : new_row(table, destination, key);
            if (!fresh)
                return others_row(table, destination->kind);
            if (atomic_compare_exchange_strong(&table->index[slot], &entry,
                                               (uint16_t)(fresh - table->rows + 1)))
                return fresh;
        }
        if (table->rows[entry - 1].key == key)
            return &table->rows[entry - 1];
    }
}

struct count_row *counts_next(struct count_table *table, size_t *cursor)
{
    for (size_t used = table->used; *cursor < MAX_DESTINATIONS + CALL_KIND_COUNT;) {
        if (*cursor >= used && *cursor < MAX_DESTINATIONS)
            *cursor = MAX_DESTINATIONS;
        size_t position = (*cursor)++;
        struct count_row *row = position < MAX_DESTINATIONS
                                    ? &table->rows[position]
                                    : &table->others[position - MAX_DESTINATIONS];
        if (row->key != 0)
            return row;
    }
    return NULL;
}

/* A call that began before counts_reset and ends after it takes its counter below zero. */
static uint64_t still_open(uint64_t calls)
{
    return calls > INT64_MAX ? 0 : calls;
}

void counts_read(const struct count_row *row, bool at_exit, struct report_row *report)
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

void counts_reset(struct count_table *table)
{
    const size_t offset = offsetof(struct count_row, counts);
    size_t cursor = 0;
    for (struct count_row *row; (row = counts_next(table, &cursor));) {
        row->plain_successes = 0;
        row->plain_unfinished = 0;
        row->has_calls = false;
        memset((char *)row + offset, 0, sizeof *row - offset);
    }
}
