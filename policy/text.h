/* Builds a string in the caller's buffer. What does not fit is dropped; it is always terminated. */
#pragma once

#include "policy/span.h"

#include <stdarg.h>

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
