/* Slices of text that someone else owns, and text built in a fixed buffer. Case is ASCII's. */
#pragma once

#include <stdarg.h>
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

/* Builds a string in the caller's buffer. What does not fit is dropped; it is always terminated. */

struct text {
    char *string;
    size_t length;
    size_t capacity;
};

/* Receives finished lines, without a line end: complaints, or the rows of a table. */
struct line_sink {
    void (*put)(void *context, const char *line);
    void *context;
};

struct text text_in(char *buffer, size_t capacity);
void text_add_char(struct text *text, char character);
void text_add(struct text *text, const char *string);
void text_add_upper(struct text *text, const char *string);
void text_printf(struct text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));
void text_vprintf(struct text *text, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));

/* For text from outside: every byte that is not printable ASCII becomes \xNN. */
void text_add_printable(struct text *text, struct span span);

/* The same in single quotes, cut to a length that suits a message. */
void text_add_excerpt(struct text *text, struct span span);

/* Quotes a printable string for JSON, or for a Prometheus label, which has the same rules. */
void text_add_json(struct text *text, const char *printable);

/* Quotes a printable string for CSV if need be, and keeps a spreadsheet from running it. */
void text_add_csv(struct text *text, const char *printable);
