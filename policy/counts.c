#include "policy/counts.h"

#include "policy/duration.h"

const char *count_name(enum count count)
{
    static const char names[COUNTS_IN_A_ROW][10] = {
        "calls",  "attempts",  "succeeded", "recovered",
        "failed", "abandoned", "injected",  "waited_ms",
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
