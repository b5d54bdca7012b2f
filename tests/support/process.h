/* Other processes. A command is a line for sh, which does not inherit LD_PRELOAD or stdin. */
#pragma once

#include "tests/support/text.h"

#include <sys/types.h>

/* Begin the command with "exec" if you mean to signal the pid or to see which signal ended it. */
struct process {
    pid_t pid;
    int out_fd;
    int err_fd;
};

struct outcome {
    int status; /* 0 if a signal ended it */
    int signal;
    const char *out;
    const char *err;
};

struct process start_command(const char *line);
struct outcome finish_command(struct process process);
struct outcome run_command(const char *line);
/* Fails the test unless the command succeeds. Returns its standard output. */
const char *must_run(const char *line);

/* Runs serve(state) in a child that holds none of our descriptors and never writes a report. */
pid_t start_fixture(void (*serve)(void *), void *state);
void stop_fixture(pid_t pid);
/* Zeroed memory that stays shared with children. */
void *shared_memory(size_t size);
/* Returns the status as waitpid gives it. */
int await_exit(pid_t pid);
void expect_child_succeeds(pid_t pid);
/* A vfork child closes the descriptor, and then runs the program or, without one, exits. */
pid_t vfork_to_close(int fd, const char *program);
