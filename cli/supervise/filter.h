/* Puts a command under the seccomp filter. */
#pragma once

#include <sys/types.h>

/*
 * Starts the command, and hands the filter's listener to request_listen. It first tries everything
 * that the supervisor will need; if anything is forbidden it exits 125, and nothing has been run.
 */
pid_t filter_start_command(char **command);
