/* The names that this process has looked up. No lock is needed. */
#pragma once

#include "policy/names.h"

/* Which name this thread looked up last. It settles ties between names of one address. */
extern _Thread_local uint64_t known_names_hint;

void known_names_remember(const char *name, const struct answer *answer);

/* Adds the name that the destination's address was looked up under, if any. */
void known_names_recall(struct destination *destination, uint64_t hint);

void known_names_other_addresses(const struct destination *destination,
                                 struct other_addresses *others);
