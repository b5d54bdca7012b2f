/* The figures that every table, report and state file holds for a call and a destination. */
#pragma once

#include "policy/destination.h"
#include "policy/reason.h"

/* In the order of a report's fields. State files store them in this order too. */
enum count {
    COUNT_CALLS,
    COUNT_ATTEMPTS,
    COUNT_SUCCEEDED,
    COUNT_RECOVERED,
    COUNT_FAILED,
    COUNT_ABANDONED,
    COUNT_INJECTED,
    COUNT_WAITED, /* held in nanoseconds, and shown in milliseconds */
    COUNTS_IN_A_ROW
};

/* The destination of the row that sums those for which there was no room. */
#define OTHER_DESTINATIONS "(others)"

/* No destination has this key, since theirs have the top bit set. */
static inline uint64_t others_key(enum call_kind kind)
{
    return (uint64_t)kind + 1;
}

/* Its strings are printable. */
struct report_row {
    long pid;
    const char *program;
    enum call_kind kind;
    const char *destination;
    uint64_t counts[COUNTS_IN_A_ROW];
    int last_error;
    enum reason unretried; /* why a failure was last left alone */
};

const char *count_name(enum count count);

/* In the unit that count_name gives. */
uint64_t count_shown(const struct report_row *row, enum count count);

/* Whether anything in the row was retried, waited for or injected. */
bool row_is_eventful(const struct report_row *row);
