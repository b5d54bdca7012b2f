/*
 * select overwrites its sets, and a program may pass one set twice. So the kernel works on copies,
 * which are written back at the end in the kernel's own order.
 */
#pragma once

#include "shim/wait/wait.h"

#include <limits.h>
#include <sys/select.h>

enum {
    SELECT_READS,
    SELECT_WRITES,
    SELECT_EXCEPTIONS,
    SELECT_SET_COUNT
};
enum {
    SELECT_WORD_BITS = sizeof(unsigned long) * CHAR_BIT
};

struct select_sets {
    int limit;
    fd_set *programs[SELECT_SET_COUNT]; /* the caller fills in these first two fields */
    fd_set *copies[SELECT_SET_COUNT];
    size_t words;
    unsigned long *storage;
    unsigned long small_storage[SELECT_SET_COUNT * FD_SETSIZE / SELECT_WORD_BITS];
};

/* Makes the copies. False to stand aside; otherwise select_finish must follow. */
bool select_begin(struct select_sets *sets);

/* `left_ns` is as for wait_finish. */
int select_finish(const struct wait *wait, int ready, struct select_sets *sets, int64_t *left_ns);

void select_reset_after_fork(void);
