/* An error is an int: 0 for success, an errno when positive, an EAI_* code when negative. */
#pragma once

#include "policy/base/text.h"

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

/* The value of `on`: a change to the set of errors that are retried. */

/* Applied in this order. Replacing a class of errors is removing all of it, then adding. */
struct error_edit {
    struct error_set removed;
    struct error_set added;
};

bool error_edit_parse(struct span text, struct error_edit *edit);
void error_edit_apply(const struct error_edit *edit, struct error_set *set);

/* Writes text that error_edit_parse turns into an edit with the same effect. */
void error_edit_format(struct text *text, const struct error_edit *edit);
