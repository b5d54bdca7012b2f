/* This takes several runs of one program, which a scenario cannot have. */
#include "tests/support/check/suite.h"
#include "tests/support/process.h"

static const char *delays_with_seed(const char *seed)
{
    const char *delays = must_run(text(
        "RETRY_SEED=%s RETRY_ATTEMPTS=7 RETRY_JITTER=full RETRY_RATE=unlimited "
        "RETRY_LOG_LEVEL=info "
        "LD_PRELOAD=\"$TEST_BUILD/libretryshim.so\" bash -c ': >/dev/tcp/127.0.0.1/7000' 2>&1 | "
        "grep -o 'next in .*'",
        seed));
    EXPECT_EQ(count_occurrences(delays, "\n"), 6);
    return delays;
}

SANDBOXED_TEST(seed_repeats_the_jitter)
{
    const char *first = delays_with_seed("7");
    EXPECT_TEXT(delays_with_seed("7"), first);
    EXPECT_LACKS(delays_with_seed("8"), first);
    EXPECT_LACKS(delays_with_seed(""), delays_with_seed(""));
}
