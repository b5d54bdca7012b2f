/* Programs that get the library only because their parent had it. */
#include "tests/hosts/built.h"
#include "tests/support/process.h"
#include "tests/support/report.h"

#define EVERY_OUTPUT \
    "RETRY_LOG_LEVEL=debug RETRY_STATS=always RETRY_REPORT=report.csv RETRY_STATE=state "

SANDBOXED_TEST(host_started_without_standard_streams_gets_their_numbers)
{
    const char *logs[] = {"stderr", "log"};
    for (int i = 0; i < COUNT_OF(logs); i++) {
        must_run(text(EVERY_OUTPUT "RETRY_ATTEMPTS=2 RETRY_BREAKER=off RETRY_LOG=%s "
                                   "LD_PRELOAD='%s' '%s' <&- >&- 2>&-",
                      logs[i], LIBRARY, built("hosts/first-opens")));
        EXPECT_TEXT(read_file("data"), "");
    }
    EXPECT_ROW("connect", NULL, "calls=8 attempts=16");
}

static void expect_quiet_build(const char *settings)
{
    struct outcome outcome = run_command(
        text("env -u MAKEFLAGS -u MAKELEVEL %s LD_PRELOAD='%s' make -j4", settings, LIBRARY));
    EXPECT_TEXT(outcome.err, "");
    EXPECT_EQ(count_occurrences(outcome.out, "loaded\n"), 100);
    EXPECT_EQ(count_occurrences(outcome.out, "\n"), 100);
    EXPECT_TEXT(must_run("ls -A"), "Makefile\n");
}

SANDBOXED_TEST(build_that_never_uses_the_network_leaves_no_trace)
{
    write_file("Makefile", "steps := $(shell seq 100)\n"
                           "all: $(steps)\n"
                           "$(steps):\n"
                           "\t@cat /proc/self/maps | grep -q libretryshim && env echo loaded\n");
    expect_quiet_build(EVERY_OUTPUT "RETRY_LOG=log");
    expect_quiet_build(EVERY_OUTPUT "RETRY_DELAY=5 RETRY_CONFIG=absent RETRY_HOOKS=absent.so");
}
