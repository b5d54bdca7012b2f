/* Monotonic time. None of this goes through a call that the library wraps. */
#pragma once

#include "tests/support/expect.h"

/* How long a test waits for something that should happen at once, even on a loaded machine. */
enum {
    PATIENCE_MS = 8000
};

long long now_ms(void);
long long ms_since(long long start_ms);
/* Sleeps the whole time, through any signal. */
void sleep_ms(int duration_ms);

/* Waits until the condition holds, and fails the test once patience runs out. */
#define AWAIT(condition)                                     \
    for (long long await_start_ms = now_ms(); !(condition);) \
    keep_waiting(HERE, #condition, await_start_ms)

void keep_waiting(struct place place, const char *condition, long long start_ms);
