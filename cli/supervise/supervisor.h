/*
 * retryshim run --supervise. Three processes take part:
 *
 *     run            forwards signals, prints the table, and ends when the command does
 *     + supervisor   answers each call, and stays for as long as any descendant lives
 *       + command    under a seccomp filter that hands its connects and lookups to the supervisor
 *
 * A connect with nobody to answer it fails, so the supervisor must outlive whatever kills `run`.
 * It must also be every caller's ancestor, since Yama lets no one else borrow a socket.
 */
#pragma once

#include <sys/types.h>

struct supervisor {
    pid_t pid;
    int news_fd;
};

/* Signals must be held already (see cli/common/child.h). */
struct supervisor supervisor_start(char **command);

/* Forwards signals until the command ends, and returns its wait status. */
int supervisor_await(struct supervisor supervisor);
