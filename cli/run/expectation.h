/* The claims of --expect, such as "injected>0,failed=0", about the totals of a run. */
#pragma once

#include "cli/common/snapshot.h"

/* Exits unless every claim is well formed. */
void expectations_validate(const char *claims);

/* Says which ones do not hold. None does if counts are known to be missing. */
bool expectations_hold(const char *claims, const struct snapshot *snapshot);
