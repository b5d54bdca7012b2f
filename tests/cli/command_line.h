/* Command lines, with retryshim and the built clients in PATH, and $SOURCE and $BUILD set. */
#pragma once

#include "tests/support/check/sandbox.h"
#include "tests/support/check/suite.h"
#include "tests/support/process.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PRELOADED "LD_PRELOAD=$BUILD/libretryshim.so "
#define CONNECTS "python3 $SOURCE/tests/cli/clients/connects.py "
#define ON_A_TERMINAL "python3 $SOURCE/tests/cli/clients/terminal.py "
/* One connect, which fails or succeeds in silence. */
#define KNOCK "nc -z " LOOPBACK " 7000"

struct process start(const char *line);
struct outcome sh(const char *line);
/* Fails the test unless the line succeeds. Returns its standard output. */
const char *output_of(const char *line);

/* The line ends with this status, and says `complaint` on stderr. */
#define EXPECT_REFUSAL(line, status, complaint) expect_refusal(HERE, line, status, complaint)
void expect_refusal(struct place place, const char *line, int status, const char *complaint);

/* The line succeeds, prints `out`, and leaves stderr empty. */
#define EXPECT_QUIET(line, out) expect_quiet(HERE, line, out)
void expect_quiet(struct place place, const char *line, const char *out);

/* Puts the rows of a state file where EXPECT_ROW reads. */
void load_rows_of(const char *state);

/* Runs of spaces become one, so that a test need not know a table's widths. */
const char *squeezed(const char *lines);
