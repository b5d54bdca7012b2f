#include "policy/number.h"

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
