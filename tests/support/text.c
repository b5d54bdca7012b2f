#include "tests/support/text.h"

#include "tests/support/expect.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct kept_text {
    struct kept_text *next;
    char *content;
};

/* Keeping every string reachable leaves a leak checker with only the library to report on. */
static struct kept_text *_Atomic kept_texts;

char *text_from_list(const char *format, va_list arguments)
{
    struct kept_text *kept = malloc(sizeof *kept);
    if (!kept || vasprintf(&kept->content, format, arguments) < 0)
        abort();
    kept->next = atomic_exchange(&kept_texts, kept);
    return kept->content;
}

char *text(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *result = text_from_list(format, arguments);
    va_end(arguments);
    return result;
}

int count_occurrences(const char *haystack, const char *needle)
{
    int count = 0;
    for (const char *at = strstr(haystack, needle); at; at = strstr(at + strlen(needle), needle))
        count++;
    return count;
}

bool file_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

char *read_file(const char *path)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return text("%s", "");
    char *buffer = NULL;
    size_t capacity = 0;
    char *content = text("%s", getdelim(&buffer, &capacity, '\0', file) > 0 ? buffer : "");
    free(buffer);
    fclose(file);
    return content;
}

void write_file(const char *path, const char *content)
{
    FILE *file = fopen(path, "we");
    if (!file || fputs(content, file) < 0 || fclose(file) != 0)
        FAIL("cannot write %s: %s", path, strerror(errno));
}
