/* The waits between attempts. */
#pragma once

#include "policy/policy.h"
#include "policy/random.h"

/* Starts as all zero. */
struct backoff {
    int64_t waits;
    int64_t nominal_ns;  /* the last wait before jitter */
    int64_t previous_ns; /* the last wait after it */
};

/* With a NULL `random`, gives the longest wait that chance allows. */
int64_t backoff_next_ns(struct backoff *backoff, const struct policy *policy,
                        struct random *random);
