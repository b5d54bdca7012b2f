/*
 * Standing between a command and its caller without being noticed. The command stays in the
 * caller's process group, so it keeps the terminal, and job control reaches it directly.
 */
#pragma once

#include <sys/types.h>

/* From here on signals wait to be forwarded. Call it before starting any process. */
void child_hold_signals(void);

/* Becomes the command, with the signal state that we started with. Exits 126 or 127 if it cannot.
 */
_Noreturn void child_exec(char **command);

pid_t child_start(char **command);

/*
 * Forwards signals until the command ends, and returns its wait status. For a command with another
 * parent it returns 0 once `ended_fd` is readable; otherwise that is -1.
 */
int child_await(pid_t pid, int ended_fd);

/* Exits if it cannot. */
pid_t must_fork(void);

/* Ends this process as the command ended. */
_Noreturn void child_mimic(int wait_status);

/* For a process that stays behind: a pipe of the caller's that it kept open would never end. */
void close_inherited_descriptors(void);
