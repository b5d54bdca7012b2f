/*
 * Tests for a Check binary. Each file is a suite and each test a case, so CK_RUN_SUITE=FILE and
 * CK_RUN_CASE=NAME select them. Check's assertions and those of expect.h both work.
 *
 *     TEST(delay_doubles) { ck_assert_int_eq(...); }
 *     SANDBOXED_TEST(run_reaches_a_late_server) { ... run_command(...) ... }
 *
 * TEST_JOBS of them run at once, by default four for each core.
 */
#pragma once

#include "tests/support/expect.h"

#include <check.h>

struct test {
    const char *name;
    struct place place;
    void (*run)(int index);
    int index;         /* passed to run, for tests made from a table */
    bool sandboxed;    /* see sandbox.h */
    const char *suite; /* the file's base name unless given */
};

#define TEST(id) DEFINE_TEST(id, false)
#define SANDBOXED_TEST(id) DEFINE_TEST(id, true)

#define DEFINE_TEST(id, in_sandbox)                                                    \
    static void test_##id(int index);                                                  \
    __attribute__((constructor)) static void register_##id(void)                       \
    {                                                                                  \
        add_test((struct test){                                                        \
            .name = #id, .place = HERE, .run = test_##id, .sandboxed = (in_sandbox)}); \
    }                                                                                  \
    static void test_##id(__attribute__((unused)) int index)

void add_test(struct test test);
/* Returns an exit status. It is all that main does, unless the binary defines its own. */
int run_tests(void);
/* The value of a variable that the Makefile passes, such as TEST_BUILD or TEST_SOURCE. */
const char *test_parameter(const char *name);
