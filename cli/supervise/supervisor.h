/*
 * retryshim run --supervise. Three processes take part:
 *
 *     run            forwards signals, prints the table, and ends when the command does
 *     + supervisor   answers each connect, and stays for as long as any descendant lives
 *       + command    under a seccomp filter that hands its connects to the supervisor
 *
 * A connect with nobody to answer it fails, so the supervisor must outlive whatever kills `run`.
 * It must also be every caller's ancestor, since Yama lets no one else borrow a socket.
 */
#pragma once

/* Returns the command's wait status. Signals must be held already (see cli/child.h). */
int supervisor_run(char **command);
