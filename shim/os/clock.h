/*
 * Two clocks. Retries run on the kernel's, asked directly, because a preloaded libfaketime could
 * stop libc's and no deadline would ever come. The healthy path cannot afford that system call, so
 * it only starts a stopwatch on libc's coarse clock.
 */
#pragma once

#include "policy/base/number.h"

#include <time.h>

int64_t clock_now_ns(void);

/* Since 1970, for logs and for state files, which outlive a boot. */
int64_t clock_wall_ns(void);

static inline int64_t stopwatch_start(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

/* When the stopwatch started, by clock_now_ns. It errs late, so that no time-out ends early. */
int64_t stopwatch_started_ns(int64_t stopwatch);
