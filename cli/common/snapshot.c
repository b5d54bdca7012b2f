#include "cli/common/snapshot.h"

#include "cli/common/procfs.h"
#include "shim/os/clock.h"

#include <errno.h>
#include <signal.h>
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
    snapshot->waiting = resized(NULL, snapshot->count, sizeof *snapshot->waiting);
    for (size_t i = 0; i < snapshot->count; i++) {
        snapshot->rows[i] = row_of(&snapshot->records[i]);
        snapshot->waiting[i] = (struct waiting){0};
    }
}

static bool is_alive(pid_t pid)
{
    char *zombie = proc_find(pid, "status", '\n', "State:?Z*");
    char *last_thread = zombie ? proc_find(pid, "status", '\n', "Threads:?1") : NULL;
    bool has_ended = last_thread != NULL;
    free(zombie);
    free(last_thread);
    return pid > 0 && !has_ended && (kill(pid, 0) == 0 || errno == EPERM);
}

struct notes {
    size_t count;
    struct state_note *each;
};

static void add_note(void *context, const struct state_note *note)
{
    struct notes *notes = context;
    if ((notes->count & (notes->count - 1)) == 0)
        notes->each = resized(notes->each, 2 * notes->count + 1, sizeof *note);
    notes->each[notes->count++] = *note;
}

static struct waiting *waiting_in_row(const struct snapshot *snapshot, uint64_t key)
{
    for (size_t i = 0; i < snapshot->count; i++)
        if (snapshot->records[i].key == key)
            return &snapshot->waiting[i];
    return NULL;
}

/* A process in another container cannot be looked at, so it counts while it renews its note. */
static void add_wait(struct snapshot *snapshot, const struct stored_wait *wait, uint64_t namespace)
{
    int64_t now_ns = clock_wall_ns();
    bool is_visible = namespace != 0 && wait->pid_namespace == namespace;
    struct waiting *waiting = waiting_in_row(snapshot, wait->row_key);
    waiting = waiting ? waiting : waiting_in_row(snapshot, wait->kind + UINT64_C(1));
    if (!waiting || !(is_visible ? is_alive((pid_t)wait->pid) : now_ns < wait->heard_until_ns))
        return;
    waiting->calls++;
    waiting->longest_ns = larger(waiting->longest_ns, now_ns - larger(wait->started_ns, 0));
}

void snapshot_add_gap(struct snapshot *snapshot, enum gap gap, const char *program)
{
    if (gap < GAP_COUNT && !snapshot->gaps[gap]) {
        char *name = formatted("%.*s", STATE_PROGRAM_SIZE, program);
        snapshot->gaps[gap] = formatted("%s", PRINTABLE(name));
        free(name);
    }
}

void snapshot_drop_gap(struct snapshot *snapshot, enum gap gap)
{
    free(snapshot->gaps[gap]);
    snapshot->gaps[gap] = NULL;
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
    struct notes notes = {0};
    state_visit_notes(&file, add_note, &notes);
    state_close(&file);
    if (snapshot->count > 0)
        make_rows(snapshot);
    uint64_t namespace = state_pid_namespace();
    for (size_t i = 0; i < notes.count; i++)
        if (notes.each[i].kind == NOTE_WAIT)
            add_wait(snapshot, &notes.each[i].wait, namespace);
        else if (notes.each[i].kind == NOTE_RUN)
            snapshot_add_gap(snapshot, notes.each[i].run.gap, notes.each[i].run.program);
    free(notes.each);
    return true;
}

void snapshot_free(struct snapshot *snapshot)
{
    free(snapshot->records);
    free(snapshot->rows);
    free(snapshot->waiting);
    for (enum gap gap = 0; gap < GAP_COUNT; gap++)
        free(snapshot->gaps[gap]);
    *snapshot = (struct snapshot){0};
}
