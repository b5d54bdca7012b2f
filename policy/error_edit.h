/* The value of `on`: a change to the set of errors that are retried. */
#pragma once

#include "policy/error.h"
#include "policy/text.h"

/* Applied in this order. Replacing a class of errors is removing all of it, then adding. */
struct error_edit {
    struct error_set removed;
    struct error_set added;
};

bool error_edit_parse(struct span text, struct error_edit *edit);
void error_edit_apply(const struct error_edit *edit, struct error_set *set);

/* Writes text that error_edit_parse turns into an edit with the same effect. */
void error_edit_format(struct text *text, const struct error_edit *edit);
