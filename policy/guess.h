/* Finds the setting that a wrong name was meant to be. */
#pragma once

#include "policy/value.h"

/* The key in `table` that `name` misspells, or is a common guess for. NULL if there is none. */
const struct key *guess_key(const struct key *table, size_t count, struct span name);

/* Whether two words differ by at most one added, dropped, changed or swapped letter. */
bool is_misspelling(struct span typed, const char *word);
