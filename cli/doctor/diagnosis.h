/* Whether the library reaches a program; if not, why, and what to do about it. */
#pragma once

#include "cli/common/message.h"

enum obstacle {
    OBSTACLE_NONE,
    OBSTACLE_CANNOT_RUN, /* or cannot be read */
    OBSTACLE_OTHER_MACHINE,
    OBSTACLE_OTHER_LIBC,
    OBSTACLE_STATIC,
    OBSTACLE_GO,
    OBSTACLE_PRIVILEGE,
};

/* All of its text is printable. */
struct diagnosis {
    enum obstacle obstacle;
    bool yields_to_supervisor;
    bool has_shared_asan;
    struct words route;  /* the file, and each interpreter that it leads to */
    struct words cause;  /* a clause; without an obstacle, what the program is */
    struct words remedy; /* a sentence; without an obstacle, a caveat or nothing */
};

/* Follows PATH, #! lines and env as exec would. `command` ends with NULL. */
void diagnose_command(char *const *command, struct diagnosis *diagnosis);

/* For a process, whose privilege the kernel has settled already. */
void diagnose_image(const char *path, bool is_privileged, struct diagnosis *diagnosis);
