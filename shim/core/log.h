/* Log lines, as text or JSON. */
#pragma once

#include "policy/config/keys.h"
#include "policy/retry.h"

/* A line about a call carries these as fields in JSON. */
struct log_subject {
    const struct retry *retry;
    int64_t now_ns;
    bool injected;
};

/* Needs no lock. */
bool log_wants(enum log_level level);

/* `event` is a fixed word for programs to select by. The message must be printable. */
void log_process(enum log_level level, const char *event, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Warnings about calls come in storms, so past a few they are only counted. A "recovery" is
 * not, since it answers a line that was written. Returns whether this one was. */
bool log_call(enum log_level level, const char *event, const struct log_subject *subject,
              const char *format, ...) __attribute__((format(printf, 4, 5)));

/* Says how many warnings were left out since it last did. */
void log_sum_up(void);

/* Needs no lock. */
bool log_has_unsummed_warnings(void);
void log_reset_after_fork(void);

/* Starts a text line as the log does: "retryshim[PID]: PROGRAM: ". */
void log_add_prefix(struct text *line);

/* Sends complaints about settings to the log. */
extern const struct line_sink log_complaints;
