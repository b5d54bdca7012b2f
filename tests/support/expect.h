/* Assertions for scenarios and for Check tests alike. The first that fails ends the test. */
#pragma once

#include "tests/support/text.h"

#include <errno.h>

struct place {
    const char *file;
    int line;
};

#define HERE ((struct place){__FILE__, __LINE__})

#define FAIL(...) fail_at(HERE, __VA_ARGS__)
#define EXPECT(condition) ((condition) ? (void)0 : FAIL("expected %s", #condition))
#define EXPECT_EQ(actual, wanted) expect_equal(HERE, #actual, (actual), (wanted))
#define EXPECT_BETWEEN(actual, low, high) expect_between(HERE, #actual, (actual), (low), (high))
/* The call returns -1 and sets errno to this. */
#define EXPECT_ERRNO(call, wanted) expect_errno(HERE, #call, (call), (wanted))
#define EXPECT_TEXT(actual, wanted) expect_text(HERE, #actual, (actual), (wanted))
#define EXPECT_CONTAINS(actual, part) expect_contains(HERE, #actual, (actual), (part), true)
#define EXPECT_LACKS(actual, part) expect_contains(HERE, #actual, (actual), (part), false)
/* The call does not return a negative number; yields what it returned. */
#define MUST(call) expect_success(HERE, #call, (call))

/* Names the table row that a loop has reached, for the message of any later failure. */
void in_case(const char *name);

_Noreturn void fail_at(struct place place, const char *format, ...) PRINTF_LIKE(2, 3);
void expect_equal(struct place place, const char *what, long long actual, long long wanted);
void expect_between(struct place place, const char *what, long long actual, long long low,
                    long long high);
void expect_errno(struct place place, const char *what, long long result, int wanted);
void expect_text(struct place place, const char *what, const char *actual, const char *wanted);
void expect_contains(struct place place, const char *what, const char *actual, const char *part,
                     bool wanted);
int expect_success(struct place place, const char *what, long long result);

/* Defined once by the scenario host and once for Check. */
_Noreturn void end_failed_test(struct place place, const char *message);
