/* The temporary state file in which the processes of one `retryshim run` meet. */
#pragma once

#include "cli/common/snapshot.h"

struct tree_state {
    char *directory;
    char *path;
    char *outer_path; /* of a `retryshim run` around this one, or NULL */
    int mailbox;      /* for processes that cannot write the file; -1 if there is none */
    pid_t janitor;
};

/* A shell that has outlived its run, as in tmux, still has that run's variables. Drops them. */
void tree_state_leave_ended_run(void);

/* Names the file in the environment, and turns off the processes' own tables. Exits if it cannot.
 */
void tree_state_create(struct tree_state *tree);

/* Removes the file after a SIGKILL, even one that is sent to our whole process group. */
void tree_state_start_janitor(struct tree_state *tree);

/* Reads the totals, hands them on to an outer run, and removes the file. False if they are lost. */
bool tree_state_finish(struct tree_state *tree, struct snapshot *totals);
