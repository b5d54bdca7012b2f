/* An error is an int: 0 for success, an errno when positive, an EAI_* code when negative. */
#pragma once

#include "policy/span.h"

#include <stdint.h>

enum {
    ERROR_LOWEST = -32,
    ERROR_HIGHEST = 159
};

/* The first word holds the EAI_* codes and the others the errnos. */
enum {
    ERROR_SET_WORDS = (ERROR_HIGHEST - ERROR_LOWEST + 1) / 32
};

struct error_set {
    uint32_t words[ERROR_SET_WORDS];
};

/* "ECONNREFUSED", or "" for success. */
const char *error_name(int error);
bool error_parse(struct span name, int *error);

void error_set_add(struct error_set *set, int error);
void error_set_remove(struct error_set *set, int error);
bool error_set_has(const struct error_set *set, int error);

/* `list` ends with 0. */
bool error_is_among(int error, const int *list);
