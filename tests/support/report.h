/* Reads the CSV report that the library wrote for this test. */
#pragma once

#include "tests/support/expect.h"
#include "tests/support/paths.h"

/*
 * Checks fields of the rows for a call and destination, summed over processes. NULL matches all.
 *
 *     EXPECT_ROW("connect", DESTINATION, "calls=1 attempts>1 waited_ms<900 last_error=ETIMEDOUT");
 */
#define EXPECT_ROW(call, destination, claims) expect_row(HERE, call, destination, claims)
/* No call, if there was any, made a second attempt. */
#define EXPECT_NO_RETRY() \
    EXPECT_EQ(report_sum(NULL, NULL, "attempts"), report_sum(NULL, NULL, "calls"))

void expect_row(struct place place, const char *call, const char *destination, const char *claims);
int report_rows(const char *call, const char *destination);
long long report_sum(const char *call, const char *destination, const char *field);
