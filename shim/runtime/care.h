/*
 * Most calls are simply made, and looked at only if they fail. This decides, without a lock, which
 * ones need care from the start, so that rules cost a healthy call nothing.
 */
#pragma once

#include "policy/destination.h"

#include <stdatomic.h>

enum {
    /* The low bits are those of call_kind_bit: care_is_needed may be true for it. */
    CARE_OBSERVED = 1 << CALL_KIND_COUNT, /* hooks or the debug log want successes too */
    CARE_CHORES = CARE_OBSERVED << 1,     /* complaints to print, or a file to follow */
};

extern _Atomic unsigned care_flags;

static inline bool care_may_be_needed(enum call_kind kind)
{
    return atomic_load_explicit(&care_flags, memory_order_relaxed) & call_kind_bit(kind);
}

static inline bool care_observes_successes(void)
{
    return atomic_load_explicit(&care_flags, memory_order_relaxed) & CARE_OBSERVED;
}

/*
 * Whether a fault or an attempt_timeout applies here, or a rule names this unix path. Takes the
 * lock when it has to find out.
 */
bool care_is_needed(const struct destination *destination);

/* After the rules have changed. */
void care_review_settings(bool has_chores);
