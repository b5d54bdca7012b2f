/* Starts a command with no shell in between, whose own start would blur the figures. */
#pragma once

#include <sys/types.h>

struct command {
    const char *line;
    char **arguments;
    char **environment;
};

/* Words as in a shell. Those at the front that hold a "=" are the command's whole environment. */
struct command command_from(const char *line);

/* Its output is thrown away. */
pid_t command_start(const struct command *command);

/* Waits for it, and ends the benchmark unless it succeeded. */
void command_finish(const struct command *command, pid_t pid);
