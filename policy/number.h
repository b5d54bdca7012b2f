/* Decimal numbers as scaled integers, because strtod and printf follow the host's locale. */
#pragma once

#include "policy/text.h"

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
