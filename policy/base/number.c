#include "policy/base/number.h"

#include <inttypes.h>

static bool take_digit(struct span *rest, int *digit)
{
    if (rest->length == 0 || !ascii_is_digit(rest->start[0]))
        return false;
    *digit = rest->start[0] - '0';
    *rest = span_from(*rest, 1);
    return true;
}

bool number_take(struct span *rest, int64_t scale, int64_t *value)
{
    bool has_digits = false;
    int64_t total = 0;
    int digit;
    for (; take_digit(rest, &digit); has_digits = true)
        total = capped_sum(capped_product(total, 10), digit);
    total = capped_product(total, scale);
    if (span_take_prefix(rest, "."))
        for (; take_digit(rest, &digit); has_digits = true) {
            scale /= 10;
            total = capped_sum(total, digit * scale);
        }
    *value = total;
    return has_digits && total != UNLIMITED;
}

bool number_parse_decimal(struct span text, int64_t scale, int64_t *value)
{
    return number_take(&text, scale, value) && text.length == 0;
}

bool number_parse_whole(struct span text, int64_t *value)
{
    return !span_has(text, '.') && number_parse_decimal(text, 1, value);
}

void number_format(struct text *text, int64_t value, int64_t scale)
{
    text_printf(text, "%" PRId64, value / scale);
    value %= scale;
    if (value > 0)
        text_add_char(text, '.');
    for (; value > 0; value %= scale) {
        scale /= 10;
        text_add_char(text, (char)('0' + value / scale));
    }
}

/* A name comes before any other that it starts with. */
static const struct {
    const char *name;
    int64_t length_ns;
} units[] = {
    {"us", MICROSECOND}, {"ms", MILLISECOND}, {"sec", SECOND}, {"s", SECOND},
    {"min", MINUTE},     {"m", MINUTE},       {"h", HOUR},
};

static bool take_part(struct span *rest, int64_t *part_ns)
{
    struct span number = *rest;
    if (!number_take(rest, 1, part_ns))
        return false;
    *rest = span_trim(*rest);
    for (size_t i = 0; i < sizeof units / sizeof units[0]; i++)
        if (span_take_prefix(rest, units[i].name))
            return number_take(&number, units[i].length_ns, part_ns);
    return false;
}

bool duration_parse(struct span text, int64_t *duration_ns)
{
    *duration_ns = 0;
    if (span_is(text, "0"))
        return true;
    do {
        int64_t part_ns;
        if (!take_part(&text, &part_ns))
            return false;
        *duration_ns = capped_sum(*duration_ns, part_ns);
        text = span_trim(text);
    } while (text.length > 0);
    return *duration_ns != UNLIMITED;
}

static void add_part(struct text *text, int64_t part_ns, int64_t unit_ns, const char *unit)
{
    if (part_ns == 0)
        return;
    number_format(text, part_ns, unit_ns);
    text_add(text, unit);
}

void duration_format(struct text *text, int64_t duration_ns)
{
    if (duration_ns == 0)
        text_add(text, "0");
    else if (duration_ns < MILLISECOND)
        add_part(text, duration_ns, MICROSECOND, "us");
    else if (duration_ns < SECOND)
        add_part(text, duration_ns, MILLISECOND, "ms");
    else {
        add_part(text, duration_ns / HOUR, 1, "h");
        add_part(text, duration_ns % HOUR / MINUTE, 1, "m");
        add_part(text, duration_ns % MINUTE, SECOND, "s");
    }
}

void duration_format_rounded(struct text *text, int64_t duration_ns)
{
    int64_t step_ns = duration_ns < MILLISECOND ? MICROSECOND
                      : duration_ns < SECOND    ? MILLISECOND
                                                : 100 * MILLISECOND;
    duration_format(text, capped_sum(duration_ns, step_ns / 2) / step_ns * step_ns);
}
