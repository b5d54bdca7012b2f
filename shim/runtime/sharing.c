#include "shim/runtime/sharing.h"

#include "shim/runtime/clock.h"
#include "shim/runtime/ledger.h"
#include "shim/runtime/lock.h"
#include "shim/runtime/log.h"
#include "shim/runtime/process.h"
#include "shim/runtime/settings.h"

#include <string.h>

#define CALL_PATIENCE_NS (250 * MILLISECOND)
#define EXIT_PATIENCE_NS (2 * SECOND)
#define FLUSH_INTERVAL_NS SECOND

bool sharing_is_on(void)
{
    return settings.environment.options.state.length > 0;
}

static void complain_once(const struct state_file *file)
{
    static bool has_complained;
    if (has_complained)
        return;
    has_complained = true;
    char buffer[256];
    struct text text = text_in(buffer, sizeof buffer);
    text_add_excerpt(&text, settings.environment.options.state);
    text_add_char(&text, ' ');
    state_describe_problem(&text, file);
    log_process(LOG_LEVEL_WARN, "bad_setting", "RETRY_STATE: %s", buffer);
}

/* A holder that has been stopped costs one wait, not one for every call. */
static bool open_state(struct state_file *file, int64_t patience_ns)
{
    static bool is_stuck;
    if (!sharing_is_on())
        return false;
    bool waits = patience_ns == EXIT_PATIENCE_NS || (patience_ns > 0 && !is_stuck);
    if (state_open(file, settings.environment.options.state.start, STATE_UPDATE,
                   waits ? patience_ns : 0)) {
        is_stuck = false;
        return true;
    }
    is_stuck |= waits && file->problem == STATE_BUSY;
    if (file->problem != STATE_BUSY || patience_ns == EXIT_PATIENCE_NS)
        complain_once(file);
    return false;
}

static bool has_news(const struct tally_row *row, const struct report_row *now)
{
    return memcmp(row->shared, now->counts, sizeof row->shared) != 0;
}

static void mark_healthy(struct state_record *record)
{
    record->give_ups = record->failing_since_ns = record->paused_until_ns = 0;
}

/* A success that the file has not heard of yet ends the pause for everyone. */
static void read_record(struct state_file *file, const struct tally_row *row,
                        const struct report_row *now, struct state_record *record)
{
    state_read(file, row->key, row->kind, record);
    if (now->counts[COUNT_SUCCEEDED] > row->shared[COUNT_SUCCEEDED] ||
        now->counts[COUNT_RECOVERED] > row->shared[COUNT_RECOVERED])
        mark_healthy(record);
}

static void write_record(struct state_file *file, struct tally_row *row,
                         const struct report_row *now, struct state_record *record)
{
    for (enum count count = 0; count < COUNTS_IN_A_ROW; count++)
        record->counts[count] += now->counts[count] - row->shared[count];
    if (record->key == row->key)
        memcpy(record->destination, row->label, sizeof record->destination);
    record->last_error = row->last_error ? row->last_error : record->last_error;
    record->unretried = row->unretried ? row->unretried : record->unretried;
    record->pid = (uint32_t)process.pid;
    span_copy(span_of(process_name()), record->program, sizeof record->program);
    if (state_write(file, record))
        memcpy(row->shared, now->counts, sizeof row->shared);
    else
        complain_once(file);
}

static int64_t wall_offset_ns(void)
{
    return clock_wall_ns() - clock_now_ns();
}

static void load_health(struct health *health, const struct state_record *record)
{
    int64_t now_ns = clock_now_ns();
    int64_t wall_ns = clock_wall_ns();
    /* A failure in the future means that the clock was set back; waiting it out could take long. */
    bool is_failing = record->failing_since_ns > 0 && record->last_failure_ns > 0 &&
                      record->last_failure_ns <= wall_ns + SECOND;
    health->give_ups = is_failing ? smaller(record->give_ups, INT32_MAX) : 0;
    health->failing_since_ns = now_ns - (is_failing ? wall_ns - record->failing_since_ns : 0);
    health->last_failure_ns = now_ns - (is_failing ? wall_ns - record->last_failure_ns : 0);
}

static void store_health(struct state_record *record, const struct health *health,
                         const struct policy *policy)
{
    if (health->last_failure_ns == 0) {
        mark_healthy(record);
        return;
    }
    int64_t offset_ns = wall_offset_ns();
    record->give_ups = health->give_ups;
    record->failing_since_ns = health->failing_since_ns + offset_ns;
    record->last_failure_ns = health->last_failure_ns + offset_ns;
    record->paused_until_ns = breaker_is_open(health, policy)
                                  ? capped_sum(record->last_failure_ns, policy->cooldown_ns)
                                  : 0;
}

bool sharing_begin(struct shared_row *shared, struct tally_row *row, struct health *health)
{
    if (!open_state(&shared->file, CALL_PATIENCE_NS))
        return false;
    struct report_row now;
    tally_read(row, false, &now);
    read_record(&shared->file, row, &now, &shared->record);
    /* A row that sums many destinations says nothing about the health of one. */
    bool is_summed = row->kind == CALL_SEND || shared->record.key == others_key(row->kind);
    shared->row = row;
    shared->health = is_summed ? NULL : health;
    if (shared->health)
        load_health(health, &shared->record);
    return true;
}

void sharing_end(struct shared_row *shared, const struct policy *policy)
{
    struct report_row now;
    tally_read(shared->row, false, &now);
    if (shared->health)
        store_health(&shared->record, shared->health, policy);
    write_record(&shared->file, shared->row, &now, &shared->record);
    state_close(&shared->file);
}

static void flush(bool at_exit, int64_t patience_ns)
{
    static struct state_record record;
    struct state_file file = {.fd = -1};
    size_t cursor = 0;
    ledger_collect_sends();
    for (struct tally_row *row; (row = tally_next(&ledger_tally, &cursor));) {
        struct report_row now;
        tally_read(row, at_exit, &now);
        if (!has_news(row, &now))
            continue;
        if (file.fd < 0 && !open_state(&file, patience_ns))
            return;
        read_record(&file, row, &now, &record);
        write_record(&file, row, &now, &record);
    }
    if (file.fd >= 0)
        state_close(&file);
}

void sharing_flush(bool at_exit)
{
    flush(at_exit, at_exit ? EXIT_PATIENCE_NS : CALL_PATIENCE_NS);
}

void sharing_flush_now_and_then(int64_t stopwatch)
{
    static _Atomic int64_t next_flush;
    if (!sharing_is_on() || stopwatch < next_flush || !lock_enter())
        return;
    next_flush = stopwatch + FLUSH_INTERVAL_NS;
    flush(false, 0);
    lock_leave();
}

int64_t sharing_next_ordinal(uint64_t rule_key)
{
    static struct state_record record;
    struct state_file file;
    if (!open_state(&file, CALL_PATIENCE_NS))
        return 0;
    state_read(&file, rule_key, STATE_KIND_FAULT, &record);
    uint64_t ordinal = ++record.counts[COUNT_ATTEMPTS];
    bool is_counted = record.key == rule_key && state_write(&file, &record);
    state_close(&file);
    return is_counted ? (int64_t)(ordinal & INT64_MAX) : 0;
}
