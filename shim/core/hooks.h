/* Loads the RETRY_HOOKS chain and runs it. */
#pragma once

#include "policy/names.h"
#include "policy/retry.h"
#include "shim/retryshim.h"

struct hook_attempt {
    int64_t now_ns;
    bool injected;
    const struct answer *answer; /* NULL unless a lookup succeeded */
};

/* During start-up. A hook that fails to load gets a complaint and is left out. */
void hooks_load(struct span paths, struct line_sink complaints);

/* Needs no lock. */
bool hooks_are_loaded(void);

/* A struct reviewer's function; its context is a struct hook_attempt. */
enum verdict hooks_review(void *attempt, struct retry *retry, enum verdict verdict);

void hooks_announce_end(const struct hook_attempt *attempt, const struct retry *retry,
                        enum retryshim_outcome outcome);
