/* Strings and small files. Every string returned here lives until the process ends. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>

#define PRINTF_LIKE(format_index, first) __attribute__((format(printf, format_index, first)))
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

char *text(const char *format, ...) PRINTF_LIKE(1, 2);
char *text_from_list(const char *format, va_list arguments) PRINTF_LIKE(1, 0);
int count_occurrences(const char *haystack, const char *needle);

bool file_exists(const char *path);
/* A missing file reads as empty. */
char *read_file(const char *path);
void write_file(const char *path, const char *content);
