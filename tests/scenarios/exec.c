/* A program that replaces itself reports first, as one that exits does. */
#include "tests/support/scenario.h"

#include <errno.h>
#include <fcntl.h>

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

/* libc's own list forms reach the kernel without passing execve. */
static void leave_by(int way)
{
    char *check = "test \"$0 $1 $WORD\" = 'zero one two'";
    char *arguments[] = {"sh", "-c", check, "zero", "one", NULL};
    char *environment[] = {"WORD=two", NULL};
    unsetenv("LD_PRELOAD");
    setenv("WORD", way == 2 || way == 3 ? "wrong" : "two", 1);
    MUST(dial(LOOPBACK, PORT));
    if (way == 0)
        execl("/bin/sh", "sh", "-c", check, "zero", "one", (char *)NULL);
    else if (way == 1)
        execlp("sh", "sh", "-c", check, "zero", "one", (char *)NULL);
    else if (way == 2)
        execle("/bin/sh", "sh", "-c", check, "zero", "one", (char *)NULL, environment);
    else if (way == 3)
        fexecve(MUST(open("/bin/sh", O_RDONLY)), arguments, environment);
    else if (way == 4)
        quick_exit(0);
    else
        _exit(daemon(1, 1));
    FAIL("the exec failed");
}

SCENARIO(every_way_out_passes_its_arguments_and_reports, "")
{
    listen_on(LOOPBACK, PORT);
    for (int way = 0; way < 6; way++) {
        pid_t child = MUST(fork());
        if (child == 0)
            leave_by(way);
        expect_child_succeeds(child);
        EXPECT_ROW("connect", DESTINATION, text("succeeded=%d", way + 1));
    }
    EXPECT_ERRNO(execl("/absent", "absent", (char *)NULL), ENOENT);
}
