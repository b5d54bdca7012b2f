#include "shim/core/shared_state.h"

#include "shim/core/deferred.h"
#include "shim/core/log.h"
#include "shim/core/process.h"
#include "shim/core/settings.h"
#include "shim/core/statistics.h"
#include "shim/os/clock.h"

#include <string.h>

#define CALL_PATIENCE_NS (250 * MILLISECOND)
#define EXIT_PATIENCE_NS (2 * SECOND)
#define FLUSH_INTERVAL_NS SECOND
#define WAIT_RENEWAL_NS (5 * SECOND)

/* An attempt that gets no answer lasts until the kernel has sent its last SYN. */
#define LONGEST_ATTEMPT_NS (130 * SECOND)

/* Counts go to both. Notes and the counts of fault rules live in the first that can be used. */
enum store {
    STORE_USERS,
    STORE_TREES,
    STORE_FIRST_USABLE
};

static struct {
    const char *path;
    _Atomic bool has_failed; /* at the last try */
    _Atomic bool is_stuck;
} stores[MAX_STATE_FILES];

/* Counts that a file has not heard of, and perhaps a change of health. */
struct row_update {
    struct count_row *row;
    struct report_row news;
    char program[STATE_PROGRAM_SIZE];
    uint64_t healthy_key;
    uint64_t failing_key; /* 0, or whose `change` this is */
    struct health_change change;
    int64_t breaker;
    int64_t cooldown_ns;
};

struct update {
    enum store store;
    bool is_note;
    int64_t patience_ns;
    union {
        struct row_update counts;
        struct state_note note;
    };
};

static _Atomic int64_t next_flush;
static bool has_open_account;
static uint64_t pid_namespace;

void shared_state_start(char *const *environment)
{
    struct span users_path = settings.environment.options.state;
    stores[STORE_USERS].path = users_path.length > 0 ? users_path.start : NULL;
    stores[STORE_TREES].path = run_tree_start(environment);
}

bool shared_state_is_on(void)
{
    return stores[STORE_USERS].path || stores[STORE_TREES].path;
}

void shared_state_reset_after_fork(void)
{
    next_flush = 0;
    has_open_account = false;
    pid_namespace = 0;
}

/* This first part runs without the lock. */

static void complain(enum store store, const struct state_file *file)
{
    static _Atomic bool has_complained[MAX_STATE_FILES];
    if (atomic_exchange(&has_complained[store], true))
        return;
    bool has_entered = lock_enter();
    if (store == STORE_TREES)
        run_tree_report_unwritten();
    else {
        char buffer[256];
        struct text text = text_in(buffer, sizeof buffer);
        text_add_excerpt(&text, settings.environment.options.state);
        text_add_char(&text, ' ');
        state_describe_problem(&text, file);
        log_process(LOG_LEVEL_WARN, "bad_setting", "%s: %s", settings_variable("state"), buffer);
    }
    if (has_entered)
        lock_leave();
}

/* A holder that has been stopped costs one wait, not one for every call. */
static bool open_store(enum store store, struct state_file *file, int64_t patience_ns)
{
    bool is_last_try = patience_ns == EXIT_PATIENCE_NS;
    bool waits = is_last_try || (patience_ns > 0 && !stores[store].is_stuck);
    bool is_open = state_open(file, stores[store].path,
                              store == STORE_USERS ? STATE_CREATE_OR_UPDATE : STATE_UPDATE,
                              waits ? patience_ns : 0);
    bool is_busy = file->problem == STATE_BUSY;
    if (!is_busy || waits) {
        stores[store].has_failed = !is_open;
        stores[store].is_stuck = is_busy;
    }
    if (!is_open && (!is_busy || is_last_try))
        complain(store, file);
    return is_open;
}

/* The note expires when the destination has been idle for `cooldown`. The row shows a copy. */
static bool store_health(struct state_file *file, const struct row_update *update,
                         struct state_record *record)
{
    int64_t now_ns = clock_wall_ns();
    struct state_note note;
    struct health health = {.failing_since_ns = now_ns};
    if (state_read_note(file, NOTE_HEALTH, update->failing_key, &note) &&
        note.health.last_failure_ns <= now_ns + SECOND)
        health = note.health;
    health_apply(&health, update->change, now_ns);
    note = (struct state_note){.key = update->failing_key,
                               .kind = NOTE_HEALTH,
                               .expires_ns = capped_sum(now_ns, update->cooldown_ns),
                               .health = health};
    /* A row that sums many destinations says nothing about the health of one. */
    if (record->key != others_key(update->row->kind)) {
        record->give_ups = health.give_ups;
        record->failing_since_ns = health.failing_since_ns;
        record->last_failure_ns = now_ns;
        record->paused_until_ns = health.give_ups >= update->breaker ? note.expires_ns : 0;
    }
    return state_write_note(file, &note);
}

static bool has_success(const uint64_t *counts)
{
    return counts[COUNT_SUCCEEDED] > 0 || counts[COUNT_RECOVERED] > 0;
}

static bool store_counts(struct state_file *file, struct row_update *update, bool keeps_notes)
{
    const struct count_row *row = update->row;
    struct state_record record;
    state_read(file, row->key, call_kinds[row->kind].stored_number, &record);
    if (has_success(update->news.counts)) {
        record.give_ups = record.failing_since_ns = record.paused_until_ns = 0;
        if (keeps_notes && update->healthy_key != 0)
            state_write_note(file,
                             &(struct state_note){.key = update->healthy_key, .kind = NOTE_HEALTH});
    }
    if (keeps_notes && update->failing_key != 0 && !store_health(file, update, &record))
        return false;
    update->news.program = update->program;
    state_record_add(&record, row->key, &update->news);
    return state_write(file, &record);
}

/* What the store did not take becomes news again. */
static void take_back(enum store store, const struct update *updates, size_t count)
{
    bool has_entered = lock_enter();
    for (const struct update *update = updates; update < updates + count; update++) {
        if (update->store != store)
            continue;
        if (!update->is_note)
            for (enum count each = 0; each < COUNTS_IN_A_ROW; each++)
                update->counts.row->shared[store][each] -= update->counts.news.counts[each];
        else if (update->note.kind == NOTE_RUN)
            has_open_account = update->note.expires_ns == 0;
    }
    if (has_entered)
        lock_leave();
}

static bool is_meant_for(enum store store, bool keeps_notes, const struct update *update)
{
    return update->store == store || (keeps_notes && update->store == STORE_FIRST_USABLE);
}

/* Returns whether the store has taken all that was meant for it. */
static bool deliver_to(enum store store, struct update *updates, size_t count, bool keeps_notes)
{
    int64_t patience_ns = -1;
    for (size_t i = 0; i < count; i++)
        if (is_meant_for(store, keeps_notes, &updates[i]))
            patience_ns = larger(patience_ns, updates[i].patience_ns);
    if (patience_ns < 0)
        return !stores[store].has_failed;
    struct state_file file;
    size_t done = 0;
    if (open_store(store, &file, patience_ns)) {
        for (struct update *update = updates; done < count; done++, update++) {
            if (!is_meant_for(store, keeps_notes, update))
                continue;
            if (update->is_note ? !state_write_note(&file, &update->note)
                                : !store_counts(&file, &update->counts, keeps_notes))
                break;
        }
        state_close(&file);
        if (done == count)
            return true;
        stores[store].has_failed = true;
        complain(store, &file);
    }
    take_back(store, updates + done, count - done);
    return false;
}

static void deliver(void *updates, size_t size)
{
    bool are_notes_kept = false;
    for (enum store store = STORE_USERS; store <= STORE_TREES; store++)
        if (stores[store].path)
            are_notes_kept |=
                deliver_to(store, updates, size / sizeof(struct update), !are_notes_kept);
}

/* The rest needs the lock. Its buffers are static, because the host's stack may be tiny. */

static void queue_note(enum store store, const struct state_note *note, int64_t patience_ns)
{
    static struct update update;
    update = (struct update){store, .is_note = true, .patience_ns = patience_ns, .note = *note};
    defer(deliver, &update, sizeof update);
}

static uint64_t identity(void)
{
    pid_namespace = pid_namespace ? pid_namespace : state_pid_namespace();
    return hash_mix(pid_namespace, (uint64_t)process.pid);
}

/* An account that stays open tells `run` that this process never handed in its last counts. */
static void keep_account(bool is_open, int64_t patience_ns)
{
    if (has_open_account == is_open)
        return;
    has_open_account = is_open;
    struct state_note note = run_note_of(GAP_UNFINISHED, identity(), process_name());
    note.expires_ns = is_open ? note.expires_ns : 0;
    queue_note(STORE_TREES, &note, patience_ns);
}

static void read_news(enum store store, const struct count_row *row, bool at_exit,
                      struct report_row *news)
{
    counts_read(row, at_exit, news);
    for (enum count count = 0; count < COUNTS_IN_A_ROW; count++)
        news->counts[count] -= row->shared[store][count];
}

/* `health` may be NULL, or else is an update that holds only a change of health. */
static void queue_row(struct count_row *row, const struct row_update *health, int64_t patience_ns)
{
    static struct update update;
    struct row_update *counts = &update.counts;
    for (enum store store = STORE_USERS; store <= STORE_TREES; store++) {
        if (!stores[store].path)
            continue;
        update = (struct update){store, .patience_ns = patience_ns};
        if (health)
            *counts = *health;
        read_news(store, row, patience_ns == EXIT_PATIENCE_NS, &counts->news);
        uint64_t any = counts->failing_key;
        for (enum count count = 0; count < COUNTS_IN_A_ROW; count++) {
            any |= counts->news.counts[count];
            row->shared[store][count] += counts->news.counts[count];
        }
        if (any == 0)
            continue;
        counts->row = row;
        counts->healthy_key = row->healthy_key;
        counts->news.pid = process.pid;
        span_copy(span_of(process_name()), counts->program, sizeof counts->program);
        if (store == STORE_TREES && patience_ns != EXIT_PATIENCE_NS)
            keep_account(true, patience_ns);
        defer(deliver, &update, sizeof update);
    }
}

static void flush(int64_t patience_ns)
{
    statistics_collect_sends();
    size_t cursor = 0;
    for (struct count_row *row; (row = counts_next(&statistics, &cursor));)
        queue_row(row, NULL, patience_ns);
}

void shared_state_flush(bool at_exit)
{
    flush(at_exit ? EXIT_PATIENCE_NS : CALL_PATIENCE_NS);
    if (at_exit)
        keep_account(false, EXIT_PATIENCE_NS);
}

void shared_state_flush_now_and_then(int64_t stopwatch)
{
    if (!shared_state_is_on() || stopwatch < next_flush || !lock_enter())
        return;
    next_flush = stopwatch + FLUSH_INTERVAL_NS;
    flush(0);
    lock_leave();
}

void shared_state_flush_row(struct count_row *row)
{
    queue_row(row, NULL, CALL_PATIENCE_NS);
}

/* STORE_FIRST_USABLE if there is none. */
static enum store store_of_notes(void)
{
    enum store store = STORE_USERS;
    while (store <= STORE_TREES && (!stores[store].path || stores[store].has_failed))
        store++;
    return store;
}

static bool peek(enum note_kind kind, uint64_t key, struct state_note *note)
{
    struct state_file file;
    for (enum store store = store_of_notes(); store <= STORE_TREES; store++)
        if (stores[store].path && state_open(&file, stores[store].path, STATE_PEEK, 0)) {
            bool is_found = state_read_note(&file, kind, key, note);
            state_close(&file);
            return is_found;
        }
    return false;
}

void shared_state_load_health(const struct count_row *row, uint64_t health_key,
                              struct health *health)
{
    static struct state_note note;
    static struct report_row news;
    enum store store = store_of_notes();
    if (store == STORE_FIRST_USABLE)
        return;
    read_news(store, row, false, &news);
    bool has_recovered = has_success(news.counts) && row->healthy_key == health_key;
    bool is_failing = !has_recovered && peek(NOTE_HEALTH, health_key, &note);
    int64_t now_ns = clock_now_ns();
    int64_t wall_ns = clock_wall_ns();
    const struct health *stored = &note.health;
    *health = (struct health){.failing_since_ns = now_ns, .last_failure_ns = now_ns};
    /* A failure in the future means that the clock was set back; waiting it out could take long. */
    if (!is_failing || stored->last_failure_ns > wall_ns + SECOND)
        return;
    health->give_ups = smaller(stored->give_ups, INT32_MAX);
    health->failing_since_ns -= wall_ns - larger(stored->failing_since_ns, 0);
    health->last_failure_ns -= wall_ns - larger(stored->last_failure_ns, 0);
    if (stored->awaited_since_ns > 0)
        health->awaited_since_ns = now_ns - (wall_ns - stored->awaited_since_ns);
}

void shared_state_change_health(struct count_row *row, uint64_t health_key,
                                struct health_change change, const struct policy *policy)
{
    static struct row_update update;
    update = (struct row_update){.failing_key = health_key,
                                 .change = change,
                                 .breaker = policy->breaker,
                                 .cooldown_ns = policy->cooldown_ns};
    queue_row(row, &update, CALL_PATIENCE_NS);
}

/* A renewal also keeps the destination's health fresh, should the call be killed much later. */
void shared_state_begin_wait(struct wait_entry *entry, struct count_row *row, uint64_t health_key,
                             const struct retry *retry)
{
    static uint64_t waits;
    if (!shared_state_is_on() || retry->due_ns < entry->renew_ns)
        return;
    if (entry->number != 0 && row->kind != CALL_SEND)
        shared_state_change_health(row, health_key, (struct health_change){0}, &retry->policy);
    else if (stores[STORE_USERS].path)
        shared_state_flush_row(row);
    entry->number = entry->number ? entry->number : ++waits;
    entry->renew_ns = capped_sum(retry->due_ns, WAIT_RENEWAL_NS);
    if (!stores[STORE_USERS].path)
        return;
    int64_t offset_ns = clock_wall_ns() - clock_now_ns();
    int64_t end_ns = smaller(larger(retry_deadline_ns(retry), retry->due_ns),
                             capped_sum(entry->renew_ns, LONGEST_ATTEMPT_NS));
    uint64_t key = hash_mix(identity(), entry->number);
    queue_note(STORE_USERS,
               &(struct state_note){.key = key,
                                    .kind = NOTE_WAIT,
                                    .expires_ns = capped_sum(end_ns, WAIT_RENEWAL_NS + offset_ns),
                                    .wait = {.row_key = row->key,
                                             .started_ns = retry->started_ns + offset_ns,
                                             .heard_until_ns = capped_sum(
                                                 entry->renew_ns, WAIT_RENEWAL_NS + offset_ns),
                                             .pid_namespace = pid_namespace,
                                             .pid = (uint32_t)process.pid,
                                             .kind = call_kinds[row->kind].stored_number}},
               CALL_PATIENCE_NS);
}

void shared_state_end_wait(struct wait_entry *entry)
{
    if (entry->number != 0 && stores[STORE_USERS].path)
        queue_note(
            STORE_USERS,
            &(struct state_note){.key = hash_mix(identity(), entry->number), .kind = NOTE_WAIT},
            CALL_PATIENCE_NS);
    *entry = (struct wait_entry){0};
}

bool shared_state_read_note(uint64_t key, void *payload, size_t size)
{
    static struct state_note note;
    if (!peek(NOTE_STAND_INS, key, &note))
        return false;
    memcpy(payload, note.payload, size);
    return true;
}

void shared_state_write_note(uint64_t key, const void *payload, size_t size, int64_t lifetime_ns)
{
    if (!shared_state_is_on())
        return;
    struct state_note note = {
        .key = key, .kind = NOTE_STAND_INS, .expires_ns = capped_sum(clock_wall_ns(), lifetime_ns)};
    memcpy(note.payload, payload, size);
    queue_note(STORE_FIRST_USABLE, &note, CALL_PATIENCE_NS);
}

int64_t shared_state_next_ordinal(uint64_t rule_key)
{
    static struct state_record record;
    struct state_file file;
    for (enum store store = STORE_USERS; store <= STORE_TREES; store++) {
        if (!stores[store].path || !open_store(store, &file, CALL_PATIENCE_NS))
            continue;
        state_read(&file, rule_key, STATE_KIND_FAULT, &record);
        uint64_t ordinal = ++record.counts[COUNT_ATTEMPTS];
        bool is_counted = record.key == rule_key && state_write(&file, &record);
        state_close(&file);
        return is_counted ? (int64_t)(ordinal & INT64_MAX) : 0;
    }
    return 0;
}
