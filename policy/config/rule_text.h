/* Cuts text into rules, and a rule into its key=value words. */
#pragma once

#include "policy/base/text.h"

/*
 * Takes text off `rest` up to a line end, or a semicolon outside quotes. It has no comment, and may
 * be empty. `line` counts the line ends passed.
 */
struct span rule_text_next(struct span *rest, unsigned *line);

struct unfolded {
    struct span text;
    bool may_be_two; /* it was kept whole, though a line end may have been lost within it */
};

/*
 * YAML's > joins lines with spaces. Takes the first rule off text that may have been several.
 * Unless `infers`, only the word retry or chaos starts another.
 */
struct unfolded rule_text_unfold(struct span *rest, bool infers);

/* Takes the next run of characters up to white space or "=". */
struct span rule_take_name(struct span *rest);

/* Takes "=" and a value: wholly quoted, or up to white space that is not within a list. */
bool rule_take_value(struct span *rest, struct span *value);

bool rule_has_quote(struct span text);
