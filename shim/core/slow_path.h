/*
 * Most calls are simply made, and looked at only if they fail. This decides, without a lock, which
 * ones need care from the start, so that rules cost a healthy call nothing.
 */
#pragma once

#include "policy/base/destination.h"
#include "shim/os/fast_path.h"

enum {
    /* The low bits are those of call_kind_bit: slow_path_applies may be true for it. */
    SLOW_PATH_OBSERVED = 1 << CALL_KIND_COUNT,   /* hooks or the debug log want successes too */
    SLOW_PATH_CHORES = SLOW_PATH_OBSERVED << 1,  /* complaints to print, or a file to follow */
    SLOW_PATH_READINESS = SLOW_PATH_CHORES << 1, /* slow_path_checks_readiness may be true */
};

extern _Atomic unsigned slow_path_reasons;

static inline bool slow_path_may_apply(enum call_kind kind)
{
    return PEEK(slow_path_reasons) & call_kind_bit(kind);
}

static inline bool slow_path_sees_successes(void)
{
    return PEEK(slow_path_reasons) & SLOW_PATH_OBSERVED;
}

/*
 * Whether a fault or an attempt_timeout applies here, or a rule names this unix path. Takes the
 * lock when it has to find out.
 */
bool slow_path_applies(const struct destination *destination);

/* Whether a connection here may turn out not to be ready. Takes the lock likewise. */
bool slow_path_checks_readiness(const struct destination *destination);

/* After the rules have changed. */
void slow_path_review_settings(bool has_chores);
