/*
 * Stands between the library and libc, and fails sends as a kernel short of memory does: -1, and
 * nothing queued. A real stream cannot be brought to that state without starving the machine.
 */
#pragma once

struct failing_sends {
    int error;
    int failures_in_a_row; /* before each send that is let through */
    int calls;
    int failures;
};
