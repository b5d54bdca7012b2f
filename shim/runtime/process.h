/* Who we are: facts about the process that the runtime lives in. */
#pragma once

#include "policy/random.h"
#include "policy/rule.h"

#include <stdatomic.h>
#include <sys/types.h>

struct process {
    pid_t pid;
    unsigned generation; /* forks since the program started; older state is a parent's */
    int64_t started_ns;
};

extern struct process process;

/* These three need no lock. */
void process_start(int64_t started_ns);
void process_before_fork(void);
void process_after_fork(void);

/* For `retryshim run`, which logs and reports in the name of its command. */
void process_take_name(const char *path);

const struct program *process_program(void);

/* The program's name, printable. */
const char *process_name(void);

/* For jitter. It starts from RETRY_SEED if that is set, and differs in every forked child. */
struct random *process_random(void);

/* For faults. Processes that share a RETRY_STATE and a RETRY_SEED get the same one. */
uint64_t process_fault_seed(void);

/* Copies the last component of a path. */
void program_name_from_path(char name[NAME_SIZE], const char *path);
