/* Slices of text that someone else owns. Letter case is ASCII's, whatever the host's locale. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct span {
    const char *start;
    size_t length;
};

struct span span_of(const char *string);
struct span span_from(struct span span, size_t offset);
struct span span_trim(struct span span);

/* Drops surrounding white space and one pair of quotes. */
struct span span_unquote(struct span span);

/* These three ignore letter case. */
bool span_is(struct span span, const char *word);
bool span_take_prefix(struct span *span, const char *prefix);
bool span_take_suffix(struct span *span, const char *suffix);

bool span_has(struct span span, char character);

/* Moves the text before `separator` from `rest` to `item`, trimmed. False once `rest` is spent. */
bool span_next(struct span *rest, char separator, struct span *item);

/* Copies with a terminator. False if it does not fit. */
bool span_copy(struct span span, char *buffer, size_t size);

static inline char ascii_lower(char character)
{
    return (char)(character >= 'A' && character <= 'Z' ? character - 'A' + 'a' : character);
}

static inline char ascii_upper(char character)
{
    return (char)(character >= 'a' && character <= 'z' ? character - 'a' + 'A' : character);
}

static inline bool ascii_is_digit(char character)
{
    return character >= '0' && character <= '9';
}

static inline bool ascii_is_space(char character)
{
    return character == ' ' || (character >= '\t' && character <= '\r');
}

static inline bool ascii_is_quote(char character)
{
    return character == '"' || character == '\'';
}
