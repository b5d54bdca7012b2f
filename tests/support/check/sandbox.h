/*
 * Cuts the calling process off from the machine. It becomes root of a new user namespace, with a
 * network that holds only loopback, an empty /run, and TEST_DIRECTORY as its working directory.
 * localhost is ::1 and 127.0.0.1, the resolver is 127.0.0.1, and no RETRY_* or proxy variable is
 * set. All of it goes away with the test's last process.
 */
#pragma once

#include "tests/support/paths.h"

/* Begins a command that must not run as root. The user keeps access to the test's files. */
#define AS_ORDINARY_USER "unshare --map-user=tester --map-group=tester "

void enter_sandbox(void);
