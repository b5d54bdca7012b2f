#include "cli/common/snapshot.h"

#include <stdlib.h>
#include <string.h>

#define LOCK_PATIENCE_NS (2 * SECOND)

static void add_record(void *context, const struct state_record *record)
{
    struct snapshot *snapshot = context;
    bool is_full = (snapshot->count & (snapshot->count - 1)) == 0;
    if (is_full)
        snapshot->records = resized(snapshot->records, 2 * snapshot->count + 1, sizeof *record);
    snapshot->records[snapshot->count++] = *record;
}

static int compare_records(const void *first, const void *second)
{
    const struct state_record *a = first;
    const struct state_record *b = second;
    return a->kind != b->kind ? (int)a->kind - (int)b->kind
                              : strverscmp(a->destination, b->destination);
}

static struct report_row row_of(const struct state_record *record)
{
    struct report_row row = {
        .pid = record->pid,
        .program = record->program,
        .kind = call_kind_stored_as(record->kind),
        .destination = record->destination,
        .last_error = record->last_error,
        .unretried = record->unretried < REASON_COUNT ? record->unretried : REASON_NONE,
    };
    for (enum count count = 0; count < COUNTS_IN_A_ROW; count++)
        row.counts[count] = state_record_count(record, count);
    return row;
}

static void make_rows(struct snapshot *snapshot)
{
    qsort(snapshot->records, snapshot->count, sizeof *snapshot->records, compare_records);
    snapshot->rows = resized(NULL, snapshot->count, sizeof *snapshot->rows);
    for (size_t i = 0; i < snapshot->count; i++)
        snapshot->rows[i] = row_of(&snapshot->records[i]);
}

bool snapshot_take(struct snapshot *snapshot, const char *path)
{
    struct state_file file;
    snapshot_free(snapshot);
    if (!state_open(&file, path, STATE_READ, LOCK_PATIENCE_NS)) {
        struct text text = text_in(snapshot->problem.string, sizeof snapshot->problem.string);
        text_printf(&text, "%s ", QUOTED(path));
        state_describe_problem(&text, &file);
        return false;
    }
    snapshot->damaged = state_visit(&file, add_record, snapshot);
    state_close(&file);
    if (snapshot->count > 0)
        make_rows(snapshot);
    return true;
}

void snapshot_free(struct snapshot *snapshot)
{
    free(snapshot->records);
    free(snapshot->rows);
    *snapshot = (struct snapshot){0};
}
