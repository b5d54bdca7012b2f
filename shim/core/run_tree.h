/*
 * How the processes of one `retryshim run` reach it. They count in a state file of its own, and
 * leave a note there for each gap in those counts that they know of.
 */
#pragma once

#include "shim/core/state_file.h"

#include <sys/socket.h>
#include <sys/un.h>

/* Names the file. It may be out of reach, or gone before we are, so it is never created. */
#define TREE_STATE_VARIABLE "RETRYSHIM_TREE_STATE"

/* In a note of kind NOTE_RUN. */
enum gap {
    GAP_NONE,       /* run's own note, which shows that the file is whole */
    GAP_UNFINISHED, /* the process has counts in memory; it erases the note as it ends */
    GAP_UNWRITTEN,
    GAP_NO_VARIABLE,
    GAP_NO_LIBRARY,
    GAP_COUNT
};

/* Returns the file's path, or NULL outside a run. */
const char *run_tree_start(char *const *environment);

struct state_note run_note_of(enum gap gap, uint64_t key, const char *program);

/*
 * A process that cannot write the file sends its note to this abstract socket, which is in reach
 * from a chroot and takes no room on a disk. Anyone can see the address, so the note's key must be
 * run_tree_password. Returns the address's length.
 */
socklen_t run_tree_address(const char *path, struct sockaddr_un *address);
uint64_t run_tree_password(const char *path);

/* Needs the lock. */
void run_tree_report_unwritten(void);

/*
 * Before a program is started with this environment: notes it if that program will not count.
 * Returns what run_tree_start_failed takes. Both keep errno, and may run in a vfork child.
 */
uint64_t run_tree_before_start(const char *program, char *const *environment);
void run_tree_start_failed(uint64_t key);
