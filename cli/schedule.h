/* The attempts that a policy makes when every one of them fails. */
#pragma once

#include "policy/retry.h"

/*
 * Drives the real step function, with the longest waits that jitter allows. Unless `in_full`,
 * prints only the total.
 */
void print_schedule(const struct destination *destination, const struct policy *policy,
                    bool in_full);
