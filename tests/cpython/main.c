/* Whichever of CPython's network tests passes bare also passes preloaded. */
#include "tests/support/check/suite.h"
#include "tests/support/paths.h"
#include "tests/support/process.h"

#include <stdio.h>
#include <string.h>
#include <sys/mount.h>

static const char *const suites[] = {"test_socket", "test_selectors", "test_poll", "test_epoll",
                                     "test_asyncio"};

/* One line for each test. What Python printed stays in the build folder. */
static char *run_suite(const char *suite, const char *manner, const char *variables)
{
    const char *log = text("%s/%s.%s.log", test_parameter("TEST_BUILD"), suite, manner);
    must_run(text("%s /usr/bin/python3 -B '%s/tests/cpython/outcomes.py' %s %s >'%s' 2>&1",
                  variables, test_parameter("TEST_SOURCE"), suite, manner, log));
    EXPECT_LACKS(read_file(log), "cannot be preloaded");
    char *outcomes = read_file(manner);
    printf("%-14s %-9s %4d passed, %d failed, %d skipped, %d left out\n", suite, manner,
           count_occurrences(outcomes, ": passed\n"), count_occurrences(outcomes, ": failed\n"),
           count_occurrences(outcomes, ": skipped\n"), count_occurrences(outcomes, ": left out"));
    fflush(stdout);
    return outcomes;
}

static void compare_runs(int index)
{
    /* test_socket asks this device for its address as soon as it is imported. */
    if (file_exists("/dev/vsock"))
        MUST(mount("/dev/null", "/dev/vsock", NULL, MS_BIND, NULL));
    char *bare = run_suite(suites[index], "bare", "");
    EXPECT_CONTAINS(bare, ": passed\n");
    const char *preloaded =
        run_suite(suites[index], "preloaded",
                  text("RETRY_DEADLINE=100ms RETRY_LOG=%s/log LD_PRELOAD='%s/libretryshim.so'",
                       TEST_DIRECTORY, test_parameter("TEST_BUILD")));

    const char *broken = "";
    for (const char *line; (line = strsep(&bare, "\n"));)
        if (strstr(line, ": left out"))
            puts(line);
        else if (strstr(line, ": passed") && !strstr(preloaded, line))
            broken = text("%s%s only when bare\n", broken, line);
    EXPECT_TEXT(broken, "");
}

int main(void)
{
    for (int i = 0; i < COUNT_OF(suites); i++)
        add_test((struct test){suites[i], HERE, compare_runs, i, true, "cpython"});
    return run_tests();
}
