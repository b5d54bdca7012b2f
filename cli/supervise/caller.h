/* Reaching into the thread whose call is stopped. */
#pragma once

#include "policy/config/rule.h"

#include <sys/types.h>

/* What a process is, until it next calls exec. */
struct caller {
    pid_t pid;
    struct program program;
    bool is_go;
    bool has_library;
    uint64_t code_start; /* of the executable, without its libraries */
    uint64_t code_end;
};

/* One of a process's sockets. We keep no descriptor, or the program's close would do nothing. */
struct callers_socket {
    pid_t pid;
    int fd;
    uint64_t identity;
};

/* A descriptor of ours for the very file that the thread has as `fd`, or -1. */
int caller_borrow(pid_t thread, int fd);

/* The same for a socket that we have met. -1 once the program has closed it. */
int caller_borrow_again(const struct callers_socket *socket);

/* For a process, or a thread that has just lent a descriptor. Good until the next call. */
const struct caller *caller_of(pid_t thread);

/* Whether Go's own code made the call, as opposed to C code that the program has loaded. */
bool caller_is_in_go(const struct caller *caller, uint64_t instruction);

/* These return how many bytes they could copy. */
size_t caller_read(pid_t thread, uint64_t address, void *buffer, size_t size);
size_t caller_write(pid_t thread, uint64_t address, void *buffer, size_t size);

/* Whether keeping this descriptor leaves enough to borrow sockets and read /proc. */
bool caller_can_spare(int fd);

/* Warns, now and then, that calls are passing unretried. */
void caller_note_out_of_descriptors(void);

/* Tries all of this on a child that has not called exec. Names what failed, with errno; or NULL. */
const char *caller_find_missing_means(pid_t child, int fd);
