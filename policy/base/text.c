#include "policy/base/text.h"

#include <stdio.h>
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

enum {
    EXCERPT_LENGTH = 60
};

struct text text_in(char *buffer, size_t capacity)
{
    buffer[0] = '\0';
    return (struct text){buffer, 0, capacity};
}

void text_add_char(struct text *text, char character)
{
    if (text->length + 1 >= text->capacity)
        return;
    text->string[text->length++] = character;
    text->string[text->length] = '\0';
}

void text_add(struct text *text, const char *string)
{
    for (; *string; string++)
        text_add_char(text, *string);
}

void text_add_upper(struct text *text, const char *string)
{
    for (; *string; string++)
        text_add_char(text, ascii_upper(*string));
}

void text_vprintf(struct text *text, const char *format, va_list arguments)
{
    size_t room = text->capacity - text->length;
    int wanted = vsnprintf(text->string + text->length, room, format, arguments);
    if (wanted > 0)
        text->length += (size_t)wanted < room ? (size_t)wanted : room - 1;
}

void text_printf(struct text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(text, format, arguments);
    va_end(arguments);
}

void text_add_printable(struct text *text, struct span span)
{
    for (size_t i = 0; i < span.length; i++) {
        unsigned char byte = (unsigned char)span.start[i];
        if (byte >= ' ' && byte <= '~')
            text_add_char(text, (char)byte);
        else
            text_printf(text, "\\x%02x", byte);
    }
}

static bool span_holds(struct span span, const char *part)
{
    return span.length > 0 && memmem(span.start, span.length, part, strlen(part));
}

void text_add_excerpt(struct text *text, struct span span)
{
    bool cut = span.length > EXCERPT_LENGTH;
    text_add_char(text, '\'');
    text_add_printable(text, (struct span){span.start, cut ? EXCERPT_LENGTH : span.length});
    text_add(text, cut ? "...'" : "'");
    /* What a word processor or a web page puts in place of a space or a quote looks just like one.
     */
    if (span_holds(span, "\xc2\xa0"))
        text_add(text, " (with a no-break space)");
    else if (span_holds(span, "\xe2\x80\x98") || span_holds(span, "\xe2\x80\x9c"))
        text_add(text, " (with a curly quote)");
}

void text_add_json(struct text *text, const char *printable)
{
    text_add_char(text, '"');
    for (; *printable; printable++) {
        if (*printable == '"' || *printable == '\\')
            text_add_char(text, '\\');
        text_add_char(text, *printable);
    }
    text_add_char(text, '"');
}

void text_add_csv(struct text *text, const char *printable)
{
    const char *quote = strpbrk(printable, "\",;") ? "\"" : "";
    text_add(text, quote);
    if (strspn(printable, "=+-@") > 0)
        text_add_char(text, '\'');
    for (; *printable; printable++) {
        if (*printable == '"')
            text_add_char(text, '"');
        text_add_char(text, *printable);
    }
    text_add(text, quote);
}
