/* The temporary state file in which the processes of one `retryshim run` meet. */
#pragma once

#include "cli/snapshot.h"

struct tree_state {
    char *directory;
    char *path;
    char *outer_path; /* of a `retryshim run` around this one, or NULL */
    pid_t janitor;
};

/* Also names the file in the environment. Exits if there is nowhere to put it. */
void tree_state_create(struct tree_state *tree);

/* Reads the totals, hands them on to an outer run, and removes the file. False if they are lost. */
bool tree_state_finish(struct tree_state *tree, struct snapshot *totals);
