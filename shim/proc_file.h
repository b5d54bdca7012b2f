/* Reads the small text files of /proc without stdio, which allocates. */
#pragma once

#include "policy/span.h"

#include <stdint.h>

/* False if the file cannot be opened. A line of over 500 bytes arrives in pieces. */
bool proc_file_each_line(const char *path, void (*take)(void *context, struct span line),
                         void *context);

/* Takes "LABEL NUMBER" off the start of `line`. */
bool proc_file_take_field(struct span *line, const char *label, unsigned base, uint64_t *number);
