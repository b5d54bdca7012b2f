/* Durations and points in time are both nanoseconds in an int64_t. */
#pragma once

#include "policy/number.h"

#define MICROSECOND INT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)

/* Accepts 500us, 1.5s, 1m30s and 0. Any other number without a unit is refused. */
bool duration_parse(struct span text, int64_t *duration_ns);

/* Writes what duration_parse reads back exactly. */
void duration_format(struct text *text, int64_t duration_ns);

/* Writes a measured time to the precision that a reader wants. */
void duration_format_rounded(struct text *text, int64_t duration_ns);
