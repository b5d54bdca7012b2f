/* The `resolve` setting: follows a peer that comes back on a new address. The owner does the
 * asking. */
#pragma once

#include "shim/core/dial.h"

/* Whether the name of a waiting call is to be looked up again now. If so, no other call will. */
bool moves_claim_lookup(const struct call *call, int64_t now_ns);

/* `answer` is NULL if the lookup failed. */
void moves_note_answer(const struct destination *destination, struct answer *answer,
                       int64_t now_ns);

/* Moves a waiting dial to its name's new address, if the old one is no longer in the answer. */
void moves_apply(struct dial *dial);
