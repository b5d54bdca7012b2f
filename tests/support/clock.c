#include "tests/support/clock.h"

#include <time.h>

long long now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

long long ms_since(long long start_ms)
{
    return now_ms() - start_ms;
}

void sleep_ms(int duration_ms)
{
    struct timespec left = {duration_ms / 1000, duration_ms % 1000 * 1000000L};
    while (clock_nanosleep(CLOCK_MONOTONIC, 0, &left, &left) == EINTR)
        continue;
}

void keep_waiting(struct place place, const char *condition, long long start_ms)
{
    if (ms_since(start_ms) > 3LL * PATIENCE_MS)
        fail_at(place, "waited in vain for %s", condition);
    sleep_ms(2);
}
