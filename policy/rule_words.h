/* Cuts rule text into rules, and a rule into key=value words. */
#pragma once

#include "policy/span.h"

/*
 * Takes the next rule off `rest`, without its comment; it may be empty. A rule ends at a line end
 * or at a semicolon outside quotes. `line` counts the line ends passed.
 */
struct span rule_text_next(struct span *rest, unsigned *line);

/* Takes the next run of characters up to white space or "=". */
struct span rule_take_name(struct span *rest);

bool rule_has_quote(struct span text);

/* Takes "=" and a value: wholly quoted, or up to white space that does not touch a comma. */
bool rule_take_value(struct span *rest, struct span *value);
