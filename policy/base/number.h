/* Decimal numbers as scaled integers, because strtod and printf follow the host's locale. */
#pragma once

#include "policy/base/text.h"

#include <stdint.h>

/* The value of a count or a duration that has no bound. */
#define UNLIMITED INT64_MAX

/* Multipliers and chances are kept in millionths. */
#define MILLIONTHS 1000000

/* Takes a leading number such as 1.5 off `rest`, and gives it times `scale`. */
bool number_take(struct span *rest, int64_t scale, int64_t *value);

bool number_parse_decimal(struct span text, int64_t scale, int64_t *value);
bool number_parse_whole(struct span text, int64_t *value);

/* `scale` is a power of ten. */
void number_format(struct text *text, int64_t value, int64_t scale);

static inline int64_t smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t capped_sum(int64_t a, int64_t b)
{
    int64_t sum;
    return __builtin_add_overflow(a, b, &sum) ? UNLIMITED : sum;
}

static inline int64_t capped_product(int64_t a, int64_t b)
{
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? UNLIMITED : product;
}

/* Durations and points in time are both nanoseconds in an int64_t. */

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
