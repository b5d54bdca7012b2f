/* Facts about another process. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

struct proc_path {
    char string[64];
};

struct proc_path proc_path(pid_t pid, const char *entry);

/*
 * The first record of the entry that matches a glob, without its delimiter. It is allocated;
 * it is NULL if there is none, with errno 0 unless the entry could not be read.
 */
char *proc_find(pid_t pid, const char *entry, char delimiter, const char *pattern);

/* A value of the auxiliary vector, or 0. */
unsigned long proc_auxiliary(pid_t pid, unsigned long type);

/* The path of the program, or "". */
void proc_executable(pid_t pid, char path[PATH_MAX]);

/* Whether an entry such as "root" or "ns/net" is the same as our own. */
bool proc_entry_is_shared(pid_t pid, const char *entry);
