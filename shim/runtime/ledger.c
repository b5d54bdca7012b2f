#include "shim/runtime/ledger.h"

#include "shim/runtime/lock.h"
#include "shim/runtime/sharing.h"

enum {
    SEND_COUNTERS = 32,
    CACHE_LINE_SIZE = 64
};

struct send_counter {
    _Alignas(CACHE_LINE_SIZE) _Atomic uint64_t sends;
};

struct tally ledger_tally;
struct health_table ledger_health;
_Atomic bool ledger_has_failed[CALL_KIND_COUNT];

static struct send_counter send_counters[SEND_COUNTERS];
static _Atomic unsigned sending_threads;
static _Thread_local struct send_counter *my_send_counter;

void ledger_note_healthy(uint64_t health_key)
{
    if (health_find(&ledger_health, health_key) && lock_enter()) {
        health_forget(&ledger_health, health_key);
        lock_leave();
    }
}

void ledger_note_plain_success(struct tally_row *row, uint64_t health_key)
{
    tally_count_plain_successes(row, 1);
    if (ledger_has_failed[CALL_CONNECT] || ledger_has_failed[CALL_GETADDRINFO])
        ledger_note_healthy(health_key);
}

void ledger_count_plain_success(const struct destination *destination, int64_t stopwatch)
{
    struct tally_row *row = tally_row_for(&ledger_tally, destination);
    bool is_its_own = row->key != others_key(destination->kind);
    ledger_note_plain_success(row,
                              is_its_own && row->key ? row->key : destination_key(destination));
    sharing_flush_now_and_then(stopwatch);
}

void ledger_count_plain_send(void)
{
    if (!my_send_counter)
        my_send_counter = &send_counters[sending_threads++ % SEND_COUNTERS];
    atomic_fetch_add_explicit(&my_send_counter->sends, 1, memory_order_relaxed);
}

static uint64_t take_sends(void)
{
    uint64_t sends = 0;
    for (unsigned i = 0; i < SEND_COUNTERS && i < sending_threads; i++)
        sends += atomic_exchange(&send_counters[i].sends, 0);
    return sends;
}

struct tally_row *ledger_send_row(void)
{
    struct destination any;
    destination_init(&any, CALL_SEND);
    return tally_row_for(&ledger_tally, &any);
}

void ledger_collect_sends(void)
{
    uint64_t sends = take_sends();
    if (sends > 0)
        tally_count_plain_successes(ledger_send_row(), sends);
}

bool ledger_is_used(void)
{
    for (unsigned i = 0; i < SEND_COUNTERS && i < sending_threads; i++)
        if (send_counters[i].sends > 0)
            return true;
    size_t cursor = 0;
    for (struct tally_row *row; (row = tally_next(&ledger_tally, &cursor));)
        if (row->plain_successes > 0 || row->plain_unfinished > 0 || row->has_calls)
            return true;
    return false;
}

/* What is known of failing destinations stays: it is as true for a worker as for its parent. */
void ledger_start_over(void)
{
    take_sends();
    tally_reset(&ledger_tally);
}
