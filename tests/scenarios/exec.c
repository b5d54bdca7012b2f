/* A program that replaces itself reports first, as one that exits does. */
#include "tests/support/scenario.h"

#include <errno.h>

static void connect_at_third_attempt(void)
{
    listen_after_refusals(2, PORT);
    MUST(dial(LOOPBACK, PORT));
}

SCENARIO(counts_are_reported_before_an_exec, "")
{
    connect_at_third_attempt();
    execve("/bin/true", (char *[]){"true", NULL}, (char *[]){NULL});
    FAIL("the exec failed");
}

AFTERWARDS(counts_are_reported_before_an_exec)
{
    EXPECT_ROW("connect", DESTINATION, "calls=1 attempts=3 recovered=1");
    EXPECT_CONTAINS(scenario_stderr(), "statistics");
}

SCENARIO(failed_execs_lose_and_repeat_no_count, "")
{
    char *arguments[] = {"absent", NULL};
    connect_at_third_attempt();
    EXPECT_ERRNO(execv("/absent", arguments), ENOENT);
    EXPECT_ERRNO(execvp("/absent", arguments), ENOENT);
    MUST(dial(LOOPBACK, PORT));
}

AFTERWARDS(failed_execs_lose_and_repeat_no_count)
{
    EXPECT_ROW("connect", DESTINATION, "calls=2 attempts=4 succeeded=1 recovered=1");
}
