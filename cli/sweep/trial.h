/* One run of the command, under one fault rule. Several may be under way at once. */
#pragma once

#include "cli/run/tree_state.h"
#include "cli/sweep/outputs.h"

/* What all the runs have in common. */
struct subject {
    char **command;
    const char *check;      /* a line for sh, or NULL */
    int64_t timeout_ns;     /* UNLIMITED for none */
    struct outputs outputs; /* the first run finds them */
};

enum ending {
    ENDED_BY_ITSELF,
    ENDED_WHILE_WAITING, /* by us, within a time-out of its own */
    ENDED_HUNG
};

struct trial {
    /* The caller fills these in, and zeroes the rest. */
    const char *rule;
    bool has_retries;
    bool peer_is_silent;

    /* These hold once it has ended. */
    enum ending ending;
    int wait_status;
    bool failed_check;
    int64_t elapsed_ns;
    struct content *contents; /* one for each output */
    struct snapshot counts;
    char last_words[160]; /* of its standard error, or the check's; printable */

    pid_t session;
    bool has_exited;
    int64_t started_ns;
    int64_t file_time_ns;
    FILE *out;
    FILE *err;
    struct tree_state tree;
    struct trial *next_running;
};

/* Call it once, before any run. A signal that would end us then ends the runs first. */
void trials_prepare(void);

void trial_start(struct trial *trial, const struct subject *subject);

/* Waits until one of those that have started ends, and returns it. */
struct trial *trial_await_any(struct subject *subject);

/* The command line that does the same without us. It is allocated. */
char *trial_command_line(const struct trial *trial, const struct subject *subject);
