/* Gets lines to stderr, syslog or a file without ever harming the host, or keeping a descriptor. */
#pragma once

#include "shim/os/kernel.h"

/* Remembers what descriptor 2 is, so that we never write to a file that later takes its number. */
void output_adopt_stderr(void);

/* Whether descriptor 2 is still what was adopted. */
bool output_has_stderr(void);

bool output_goes_to_stderr(void);
bool output_goes_to_syslog(void);

/*
 * Writes to RETRY_LOG, once the lock is free. `line` ends with a newline. A line that would block
 * for long is dropped.
 */
void output_line(const char *line, size_t length, bool is_warning);

/* Opens the log or the report. If that fails, output_problem words errno. */
int output_open_to_append(const char *path);
const char *output_problem(int error);

/* A write that raises no SIGPIPE or SIGXFSZ. Signals must be held. */
bool output_write_all(int fd, const void *data, size_t size);

/* Takes an exclusive flock, or gives up after `patience_ns`, since its holder may be stopped. */
bool output_lock_file(int fd, int64_t patience_ns);

/* Unlocks first, because a child forked meanwhile shares the lock. */
void output_close_locked_file(int fd);
