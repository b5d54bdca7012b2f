/* The test runner's own verdicts, on a few tests that this binary runs when asked to. */
#include "tests/support/check/suite.h"
#include "tests/support/clock.h"
#include "tests/support/leave_out.h"
#include "tests/support/process.h"

#include <stdlib.h>

static void run_specimen(int index)
{
    leave_out_if(index == 0, "it does not apply");
    if (index == 1)
        FAIL("on purpose");
    if (index == 2)
        abort();
    /* Neither of the last two can end unless the other runs at the same time. */
    write_file(index == 3 ? "ping" : "pong", "");
    while (!file_exists(index == 3 ? "pong" : "ping"))
        sleep_ms(5);
}

__attribute__((constructor)) static void add_specimens(void)
{
    static const char *const names[] = {"skips", "fails", "crashes", "pings", "pongs"};
    for (int i = 0; getenv("WITH_SPECIMENS") && i < COUNT_OF(names); i++)
        add_test((struct test){names[i], HERE, run_specimen, i, .suite = "specimens"});
}

static struct outcome run_specimens(const char *variables)
{
    return run_command(text("ulimit -c 0; env -u CK_RUN_CASE WITH_SPECIMENS=1 "
                            "CK_RUN_SUITE=specimens %s '%s/tools-tests'",
                            variables, test_parameter("TEST_BUILD")));
}

SANDBOXED_TEST(each_test_is_counted_once_for_what_it_did)
{
    struct outcome outcome = run_specimens("TEST_JOBS=2");
    EXPECT_CONTAINS(outcome.out, "skipped: specimens skips: it does not apply\n");
    EXPECT_CONTAINS(outcome.out, "FAILED: specimens fails: ");
    EXPECT_CONTAINS(outcome.out, "FAILED: specimens crashes: ");
    EXPECT_CONTAINS(outcome.out, "\n2 passed, 2 failed, 1 skipped\n");
    EXPECT_EQ(outcome.status, 1);
}

SANDBOXED_TEST(selection_may_skip_everything_but_must_match_something)
{
    struct outcome outcome = run_specimens("CK_RUN_CASE=skips");
    EXPECT_CONTAINS(outcome.out, "\n0 passed, 0 failed, 1 skipped\n");
    EXPECT_EQ(outcome.status, 0);

    outcome = run_specimens("CK_RUN_CASE=absent");
    EXPECT_CONTAINS(outcome.err, "no test matches");
    EXPECT_EQ(outcome.status, 1);
}
