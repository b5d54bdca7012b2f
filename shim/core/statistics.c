#include "shim/core/statistics.h"

enum {
    SEND_COUNTERS = 32,
    CACHE_LINE_SIZE = 64
};

struct send_counter {
    _Alignas(CACHE_LINE_SIZE) _Atomic uint64_t sends;
};

struct count_table statistics;

static struct send_counter send_counters[SEND_COUNTERS];
static _Atomic unsigned sending_threads;
_Thread_local _Atomic uint64_t *statistics_my_sends;

void statistics_choose_send_counter(void)
{
    statistics_my_sends = &send_counters[sending_threads++ % SEND_COUNTERS].sends;
}

static uint64_t take_sends(void)
{
    uint64_t sends = 0;
    for (unsigned i = 0; i < SEND_COUNTERS && i < sending_threads; i++)
        sends += atomic_exchange(&send_counters[i].sends, 0);
    return sends;
}

struct count_row *statistics_send_row(void)
{
    struct destination any;
    destination_init(&any, CALL_SEND);
    return counts_row_for(&statistics, &any);
}

void statistics_collect_sends(void)
{
    uint64_t sends = take_sends();
    if (sends > 0)
        counts_add_plain_successes(statistics_send_row(), sends);
}

void statistics_count_strike(const struct destination *destination, size_t bytes, int error)
{
    struct count_row *row = counts_row_for(&statistics, destination);
    row->has_calls = true;
    row->counts[COUNT_ATTEMPTS]++;
    row->counts[COUNT_INJECTED]++;
    row->counts[error != 0 ? COUNT_FAILED : COUNT_SUCCEEDED]++;
    row->counts[COUNT_BYTES] += bytes;
    row->last_error = error != 0 ? error : row->last_error;
}

struct count_row *statistics_row_for_struck_send(struct count_row *row,
                                                 const struct destination *destination,
                                                 int64_t attempts)
{
    struct count_row *its_own = counts_row_for(&statistics, destination);
    row->open_calls--;
    row->counts[COUNT_ATTEMPTS] -= (uint64_t)attempts;
    its_own->has_calls = true;
    its_own->open_calls++;
    its_own->counts[COUNT_ATTEMPTS] += (uint64_t)attempts;
    return its_own;
}

bool statistics_is_used(void)
{
    for (unsigned i = 0; i < SEND_COUNTERS && i < sending_threads; i++)
        if (send_counters[i].sends > 0)
            return true;
    size_t cursor = 0;
    for (struct count_row *row; (row = counts_next(&statistics, &cursor));)
        if (row->plain_successes > 0 || row->plain_unfinished > 0 || row->has_calls)
            return true;
    return false;
}

void statistics_start_over(void)
{
    take_sends();
    counts_reset(&statistics);
}
