/*
 * Tests sleep for most of their time, so several run at once. Check has no such mode: each test
 * gets a worker process, in which Check runs just that one.
 */
#include "tests/support/check/suite.h"

#include "tests/support/check/sandbox.h"
#include "tests/support/leave_out.h"
#include "tests/support/process.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    JOBS_PER_CORE = 4,
    TIME_LIMIT_S = 120,  /* CK_TIMEOUT_MULTIPLIER stretches it */
    MESSAGE_LIMIT = 3500 /* Check aborts on a message much over 4 kB */
};

enum verdict {
    FAILED,
    PASSED,
    LEFT_OUT,
    VERDICT_COUNT
};

static struct test *tests;
static int test_count;

/* Set in a worker, and so in its test. */
static const struct test *current_test;
static enum verdict *current_verdict;

static const char *stem_of(const char *path)
{
    const char *name = basename(path);
    return text("%.*s", (int)strcspn(name, "."), name);
}

static bool is_selected(const char *variable, const char *name)
{
    const char *wanted = getenv(variable);
    return !wanted || strcmp(wanted, name) == 0;
}

void add_test(struct test test)
{
    test.suite = test.suite ? test.suite : stem_of(test.place.file);
    if (!is_selected("CK_RUN_SUITE", test.suite) || !is_selected("CK_RUN_CASE", test.name))
        return;
    tests = reallocarray(tests, test_count + 1, sizeof *tests);
    EXPECT(tests);
    tests[test_count++] = test;
}

static _Noreturn void work_on(const struct test *test, enum verdict *verdict)
{
    current_test = test;
    current_verdict = verdict;

    const TTest body = {test->name, test->run, test->place.file, test->place.line};
    TCase *test_case = tcase_create(test->name);
    tcase_set_timeout(test_case, TIME_LIMIT_S);
    if (test->sandboxed)
        tcase_add_checked_fixture(test_case, enter_sandbox, NULL);
    tcase_add_loop_test(test_case, &body, test->index, test->index + 1);
    Suite *suite = suite_create(test->suite);
    suite_add_tcase(suite, test_case);
    SRunner *runner = srunner_create(suite);
    /* Check gives the test a process group, and kills what is left of it when the test ends. */
    srunner_set_fork_status(runner, CK_FORK);
    srunner_run_all(runner, CK_SILENT);

    TestResult **results = srunner_results(runner);
    if (tr_rtype(results[0]) != CK_PASS) {
        *verdict = FAILED;
        printf("FAILED: %s %s: %s:%d: %s\n", test->suite, test->name, tr_lfile(results[0]),
               tr_lno(results[0]), tr_msg(results[0]));
    } else if (*verdict != LEFT_OUT) {
        *verdict = PASSED;
    }
    fflush(stdout);
    _exit(EXIT_SUCCESS);
}

static int job_count(void)
{
    const char *given = getenv("TEST_JOBS");
    if (!given) {
        cpu_set_t cores;
        MUST(sched_getaffinity(0, sizeof cores, &cores));
        return JOBS_PER_CORE * CPU_COUNT(&cores);
    }
    char *end;
    int jobs = (int)strtol(given, &end, 10);
    if (*end || jobs < 1)
        FAIL("TEST_JOBS=%s is not a number above 0", given);
    return jobs;
}

int run_tests(void)
{
    if (test_count == 0) {
        fputs("no test matches CK_RUN_SUITE and CK_RUN_CASE\n", stderr);
        return EXIT_FAILURE;
    }
    /* A worker that dies leaves its test FAILED. */
    enum verdict *verdicts = shared_memory(test_count * sizeof *verdicts);
    int jobs = job_count();
    fflush(stdout);
    for (int i = 0; i < test_count + jobs; i++) {
        if (i >= jobs)
            MUST(wait(NULL));
        if (i < test_count && MUST(fork()) == 0)
            work_on(&tests[i], &verdicts[i]);
    }

    int counts[VERDICT_COUNT] = {0};
    for (int i = 0; i < test_count; i++)
        counts[verdicts[i]]++;
    printf("%d passed, %d failed, %d skipped\n", counts[PASSED], counts[FAILED], counts[LEFT_OUT]);
    return counts[FAILED] == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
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
    printf("skipped: %s %s: %s\n", current_test->suite, current_test->name, reason);
    *current_verdict = LEFT_OUT;
    exit(EXIT_SUCCESS);
}

void end_failed_test(struct place place, const char *message)
{
    if (current_test)
        _ck_assert_failed(place.file, place.line, "", "%.*s", MESSAGE_LIMIT, message);
    fprintf(stderr, "%s:%d: %s\n", place.file, place.line, message);
    exit(EXIT_FAILURE);
}
