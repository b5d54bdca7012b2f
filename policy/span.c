#include "policy/span.h"

#include <string.h>

struct span span_of(const char *string)
{
    return (struct span){string, strlen(string)};
}

struct span span_from(struct span span, size_t offset)
{
    return (struct span){span.start + offset, span.length - offset};
}

struct span span_trim(struct span span)
{
    while (span.length > 0 && ascii_is_space(span.start[0]))
        span = span_from(span, 1);
    while (span.length > 0 && ascii_is_space(span.start[span.length - 1]))
        span.length--;
    return span;
}

struct span span_unquote(struct span span)
{
    span = span_trim(span);
    if (span.length < 2 || !ascii_is_quote(span.start[0]) ||
        span.start[0] != span.start[span.length - 1])
        return span;
    return span_trim((struct span){span.start + 1, span.length - 2});
}

bool span_take_prefix(struct span *span, const char *prefix)
{
    size_t length = 0;
    for (; prefix[length]; length++)
        if (length == span->length ||
            ascii_lower(span->start[length]) != ascii_lower(prefix[length]))
            return false;
    *span = span_from(*span, length);
    return true;
}

bool span_is(struct span span, const char *word)
{
    return span_take_prefix(&span, word) && span.length == 0;
}

bool span_take_suffix(struct span *span, const char *suffix)
{
    size_t length = strlen(suffix);
    if (length > span->length || !span_is(span_from(*span, span->length - length), suffix))
        return false;
    span->length -= length;
    return true;
}

bool span_has(struct span span, char character)
{
    return span.length > 0 && memchr(span.start, character, span.length);
}

bool span_next(struct span *rest, char separator, struct span *item)
{
    if (!rest->start)
        return false;
    const char *end = memchr(rest->start, separator, rest->length);
    size_t length = end ? (size_t)(end - rest->start) : rest->length;
    *item = span_trim((struct span){rest->start, length});
    *rest = end ? span_from(*rest, length + 1) : (struct span){NULL, 0};
    return true;
}

bool span_copy(struct span span, char *buffer, size_t size)
{
    if (span.length >= size)
        return false;
    memcpy(buffer, span.start, span.length);
    buffer[span.length] = '\0';
    return true;
}
