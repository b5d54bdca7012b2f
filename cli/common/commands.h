/* The subcommands. Each takes its own name as argv[0], and returns an exit status. */
#pragma once

enum {
    EXIT_USAGE = 2,
    /* The statuses of `run` itself are those of timeout(1). */
    EXIT_TIMED_OUT = 124,
    EXIT_RUN_FAILED = 125,
    EXIT_CANNOT_EXECUTE = 126,
    EXIT_NOT_FOUND = 127,
};

int command_run(int argc, char **argv);
int command_wait(int argc, char **argv);
int command_sweep(int argc, char **argv);
int command_doctor(int argc, char **argv);
int command_check(int argc, char **argv);
int command_explain(int argc, char **argv);
int command_stats(int argc, char **argv);
