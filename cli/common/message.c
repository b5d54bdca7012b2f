#include "cli/common/message.h"

#include "cli/common/commands.h"

#include <stdio.h>
#include <stdlib.h>

static struct words enclosed(const char *outside_text, const char *quote)
{
    struct words words;
    struct text text = text_in(words.string, sizeof words.string);
    text_add(&text, quote);
    text_add_printable(&text, span_of(outside_text));
    text_add(&text, quote);
    return words;
}

struct words printable(const char *outside_text)
{
    return enclosed(outside_text, "");
}

struct words quoted(const char *outside_text)
{
    return enclosed(outside_text, "'");
}

struct words rounded(int64_t duration_ns)
{
    struct words words;
    struct text text = text_in(words.string, sizeof words.string);
    duration_format_rounded(&text, duration_ns);
    return words;
}

void flush_output(void)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        err(EXIT_FAILURE, "cannot write the output");
}

void *resized(void *array, size_t count, size_t size)
{
    array = reallocarray(array, count, size);
    if (!array)
        errx(EXIT_RUN_FAILED, "out of memory");
    return array;
}

char *formatted(const char *format, ...)
{
    char *string;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&string, format, arguments) < 0)
        errx(EXIT_RUN_FAILED, "out of memory");
    va_end(arguments);
    return string;
}
