#include "shim/core/shared_state.h"

#include "shim/core/log.h"
#include "shim/core/process.h"
#include "shim/core/settings.h"
#include "shim/core/statistics.h"
#include "shim/os/clock.h"

#include <limits.h>
#include <string.h>

#define CALL_PATIENCE_NS (250 * MILLISECOND)
#define EXIT_PATIENCE_NS (2 * SECOND)
#define FLUSH_INTERVAL_NS SECOND

static const char *paths[MAX_STATE_FILES];

void shared_state_start(char *const *environment)
{
    static const char prefix[] = TREE_STATE_VARIABLE "=";
    static char tree_path[PATH_MAX];
    struct span users_path = settings.environment.options.state;
    paths[STORE_USERS] = users_path.length > 0 ? users_path.start : NULL;
    for (; *environment; environment++)
        if (strncmp(*environment, prefix, strlen(prefix)) == 0 &&
            span_copy(span_of(*environment + strlen(prefix)), tree_path, sizeof tree_path))
            paths[STORE_TREES] = tree_path;
}

bool shared_state_is_on(void)
{
    return paths[STORE_USERS] || paths[STORE_TREES];
}

static void complain_once(enum store store, const struct state_file *file)
{
    static bool has_complained;
    if (has_complained || store == STORE_TREES)
        return;
    has_complained = true;
    char buffer[256];
    struct text text = text_in(buffer, sizeof buffer);
    text_add_excerpt(&text, settings.environment.options.state);
    text_add_char(&text, ' ');
    state_describe_problem(&text, file);
    log_process(LOG_LEVEL_WARN, "bad_setting", "%s: %s", settings_variable("state"), buffer);
}

/* A holder that has been stopped costs one wait, not one for every call. */
static bool open_store(enum store store, struct state_file *file, int64_t patience_ns)
{
    static bool is_stuck[MAX_STATE_FILES];
    if (!paths[store])
        return false;
    bool waits = patience_ns == EXIT_PATIENCE_NS || (patience_ns > 0 && !is_stuck[store]);
    if (state_open(file, paths[store], store == STORE_USERS ? STATE_CREATE_OR_UPDATE : STATE_UPDATE,
                   waits ? patience_ns : 0)) {
        is_stuck[store] = false;
        return true;
    }
    is_stuck[store] |= waits && file->problem == STATE_BUSY;
    if (file->problem != STATE_BUSY || patience_ns == EXIT_PATIENCE_NS)
        complain_once(store, file);
    return false;
}

static bool open_first_usable(struct shared_row *shared)
{
    for (shared->store = STORE_USERS; shared->store <= STORE_TREES; shared->store++)
        if (open_store(shared->store, &shared->file, CALL_PATIENCE_NS))
            return true;
    return false;
}

/* What the file has not heard of yet. Returns false if that is nothing. */
static bool read_news(const struct shared_row *shared, bool at_exit, struct report_row *news)
{
    uint64_t any = 0;
    counts_read(shared->row, at_exit, news);
    for (enum count count = 0; count < COUNTS_IN_A_ROW; count++)
        any |= news->counts[count] -= shared->row->shared[shared->store][count];
    return any != 0;
}

static void mark_healthy(struct state_record *record)
{
    record->give_ups = record->failing_since_ns = record->paused_until_ns = 0;
}

/* A success that the file has not heard of yet ends the pause for everyone. */
static void read_record(struct shared_row *shared, const struct report_row *news)
{
    state_read(&shared->file, shared->row->key, call_kinds[shared->row->kind].stored_number,
               &shared->record);
    if (news->counts[COUNT_SUCCEEDED] > 0 || news->counts[COUNT_RECOVERED] > 0)
        mark_healthy(&shared->record);
}

static void write_record(struct shared_row *shared, struct report_row *news)
{
    news->pid = process.pid;
    news->program = process_name();
    state_record_add(&shared->record, shared->row->key, news);
    if (!state_write(&shared->file, &shared->record)) {
        complain_once(shared->store, &shared->file);
        return;
    }
    for (enum count count = 0; count < COUNTS_IN_A_ROW; count++)
        shared->row->shared[shared->store][count] += news->counts[count];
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

bool shared_state_begin(struct shared_row *shared, struct count_row *row, struct health *health)
{
    if (!open_first_usable(shared))
        return false;
    struct report_row news;
    shared->row = row;
    read_news(shared, false, &news);
    read_record(shared, &news);
    /* A row that sums many destinations says nothing about the health of one. */
    bool is_summed = row->kind == CALL_SEND || shared->record.key == others_key(row->kind);
    shared->health = is_summed ? NULL : health;
    if (shared->health)
        load_health(health, &shared->record);
    return true;
}

void shared_state_end(struct shared_row *shared, const struct policy *policy)
{
    struct report_row news;
    read_news(shared, false, &news);
    if (shared->health)
        store_health(&shared->record, shared->health, policy);
    write_record(shared, &news);
    state_close(&shared->file);
    if (shared->store == STORE_TREES || !open_store(STORE_TREES, &shared->file, CALL_PATIENCE_NS))
        return;
    shared->store = STORE_TREES;
    read_news(shared, false, &news);
    read_record(shared, &news);
    write_record(shared, &news);
    state_close(&shared->file);
}

static void flush_to(enum store store, bool at_exit, int64_t patience_ns)
{
    static struct shared_row shared;
    shared.store = store;
    shared.file.fd = -1;
    for (size_t cursor = 0; (shared.row = counts_next(&statistics, &cursor));) {
        struct report_row news;
        if (!read_news(&shared, at_exit, &news))
            continue;
        if (shared.file.fd < 0 && !open_store(store, &shared.file, patience_ns))
            return;
        read_record(&shared, &news);
        write_record(&shared, &news);
    }
    if (shared.file.fd >= 0)
        state_close(&shared.file);
}

static void flush(bool at_exit, int64_t patience_ns)
{
    statistics_collect_sends();
    flush_to(STORE_USERS, at_exit, patience_ns);
    flush_to(STORE_TREES, at_exit, patience_ns);
}

void shared_state_flush(bool at_exit)
{
    flush(at_exit, at_exit ? EXIT_PATIENCE_NS : CALL_PATIENCE_NS);
}

void shared_state_flush_now_and_then(int64_t stopwatch)
{
    static _Atomic int64_t next_flush;
    if (!shared_state_is_on() || stopwatch < next_flush || !lock_enter())
        return;
    next_flush = stopwatch + FLUSH_INTERVAL_NS;
    flush(false, 0);
    lock_leave();
}

int64_t shared_state_next_ordinal(uint64_t rule_key)
{
    static struct shared_row shared;
    if (!open_first_usable(&shared))
        return 0;
    state_read(&shared.file, rule_key, STATE_KIND_FAULT, &shared.record);
    uint64_t ordinal = ++shared.record.counts[COUNT_ATTEMPTS];
    bool is_counted = shared.record.key == rule_key && state_write(&shared.file, &shared.record);
    state_close(&shared.file);
    return is_counted ? (int64_t)(ordinal & INT64_MAX) : 0;
}

bool shared_state_read_note(uint64_t key, void *payload, size_t size)
{
    struct state_file file;
    struct state_note note;
    for (enum store store = STORE_USERS; store <= STORE_TREES; store++)
        if (paths[store] && state_open(&file, paths[store], STATE_PEEK, 0)) {
            bool is_found = state_read_note(&file, NOTE_STAND_INS, key, &note);
            state_close(&file);
            if (is_found)
                memcpy(payload, note.payload, size);
            return is_found;
        }
    return false;
}

void shared_state_write_note(uint64_t key, const void *payload, size_t size, int64_t lifetime_ns)
{
    static struct shared_row shared;
    struct state_note note = {
        .key = key, .kind = NOTE_STAND_INS, .expires_ns = capped_sum(clock_wall_ns(), lifetime_ns)};
    memcpy(note.payload, payload, size);
    if (!open_first_usable(&shared))
        return;
    state_write_note(&shared.file, &note);
    state_close(&shared.file);
}
