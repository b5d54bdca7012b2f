/* Makes the lookups that moves.h asks for. The lock must be held. */
#pragma once

#include "shim/core/dial.h"

#include <signal.h>

/*
 * Looks the dial's name up again if that is due. It lets go of the lock to do so, and gives the
 * program its signals meanwhile; if it returns true, the dial may be gone.
 */
bool relookup_if_due(struct dial *dial, int64_t now_ns, const sigset_t *program_mask);
