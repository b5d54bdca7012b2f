/* The pieces of what the command says. */
#pragma once

#include "policy/base/number.h"

#include <err.h>

/* A piece of a message, returned by value so that it can be a printf argument. */
struct words {
    char string[1024];
};

struct words printable(const char *outside_text);
struct words quoted(const char *outside_text);
struct words rounded(int64_t duration_ns);

#define PRINTABLE(outside_text) (printable(outside_text).string)
#define QUOTED(outside_text) (quoted(outside_text).string)

/* Ends the command if standard output could not be written. */
void flush_output(void);

/* These two end the command when memory runs out. */
void *resized(void *array, size_t count, size_t size);
char *formatted(const char *format, ...) __attribute__((format(printf, 1, 2)));
