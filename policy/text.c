#include "policy/text.h"

#include <stdio.h>
#include <string.h>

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

void text_add_excerpt(struct text *text, struct span span)
{
    bool cut = span.length > EXCERPT_LENGTH;
    text_add_char(text, '\'');
    text_add_printable(text, (struct span){span.start, cut ? EXCERPT_LENGTH : span.length});
    text_add(text, cut ? "...'" : "'");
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
