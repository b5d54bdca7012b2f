#include "tests/support/check/suite.h"

#include "tests/support/check/sandbox.h"
#include "tests/support/leave_out.h"
#include "tests/support/process.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    TIME_LIMIT_S = 60,   /* CK_TIMEOUT_MULTIPLIER stretches it */
    MESSAGE_LIMIT = 3500 /* Check aborts on a message much over 4 kB */
};

struct added_test {
    TTest test;
    struct added_test *next;
};

static SRunner *runner;
static struct added_test *added_tests;
static bool running;
static int *left_out; /* shared with the tests, each of which is a process */

static Suite *suite_named(const char *name)
{
    static Suite *latest;
    static const char *latest_name = "";
    if (strcmp(name, latest_name) != 0) {
        latest_name = name;
        latest = suite_create(name);
        runner = runner ? runner : srunner_create(NULL);
        srunner_add_suite(runner, latest);
    }
    return latest;
}

static const char *stem_of(const char *path)
{
    const char *name = basename(path);
    return text("%.*s", (int)strcspn(name, "."), name);
}

void add_test(struct test test)
{
    struct added_test *added = malloc(sizeof *added);
    EXPECT(added);
    *added =
        (struct added_test){{test.name, test.run, test.place.file, test.place.line}, added_tests};
    added_tests = added;

    TCase *test_case = tcase_create(test.name);
    tcase_set_timeout(test_case, TIME_LIMIT_S);
    if (test.sandboxed)
        tcase_add_checked_fixture(test_case, enter_sandbox, NULL);
    tcase_add_loop_test(test_case, &added->test, test.index, test.index + 1);
    suite_add_tcase(suite_named(test.suite ? test.suite : stem_of(test.place.file)), test_case);
}

int run_tests(void)
{
    EXPECT(runner);
    /* Check gives each test a process group, and kills what is left of it when the test ends. */
    srunner_set_fork_status(runner, CK_FORK);
    running = true;
    left_out = shared_memory(sizeof *left_out);
    srunner_run_all(runner, CK_ENV);
    int ran = srunner_ntests_run(runner);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    if (*left_out > 0)
        printf("%d of those %d were left out\n", *left_out, ran);
    if (ran == 0)
        fputs("no test matches CK_RUN_SUITE and CK_RUN_CASE\n", stderr);
    return ran > 0 && failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

__attribute__((weak)) int main(void)
{
    return run_tests();
}

const char *test_parameter(const char *name)
{
    const char *value = getenv(name);
    if (!value)
        FAIL("%s is not set: run the tests through make", name);
    return value;
}

void end_left_out_test(const char *reason)
{
    printf("left out: %s: %s\n", tcase_name(), reason);
    ++*left_out;
    exit(EXIT_SUCCESS);
}

void end_failed_test(struct place place, const char *message)
{
    if (running)
        _ck_assert_failed(place.file, place.line, "", "%.*s", MESSAGE_LIMIT, message);
    fprintf(stderr, "%s:%d: %s\n", place.file, place.line, message);
    exit(EXIT_FAILURE);
}
