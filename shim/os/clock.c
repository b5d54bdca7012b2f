#include "shim/os/clock.h"

#include "shim/os/kernel.h"

#include <sys/syscall.h>
#include <unistd.h>

int64_t clock_now_ns(void)
{
    struct kernel_timespec now = {0};
    syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
    return now.seconds * SECOND + now.nanoseconds;
}

int64_t clock_wall_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

int64_t stopwatch_started_ns(int64_t stopwatch)
{
    struct timespec tick = {0};
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    /* The coarse clock moves by whole ticks, and a tick can come late by almost another. */
    int64_t elapsed_ns = stopwatch_start() - stopwatch - 2 * (int64_t)tick.tv_nsec;
    return clock_now_ns() - larger(elapsed_ns, 0);
}
