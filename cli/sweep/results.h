/* What became of the command under each fault, and the three ways to print it. */
#pragma once

#include "cli/sweep/trial.h"

enum outcome {
    OUTCOME_SURVIVED,
    OUTCOME_NOT_STRUCK,
    OUTCOME_STILL_WAITING,
    OUTCOME_FAILED_CLEANLY, /* from here on, a failure */
    OUTCOME_CRASHED,        /* from here on, a finding */
    OUTCOME_HUNG,
    OUTCOME_WRONG_OUTPUT
};

struct experiment {
    const char *destination;
    const char *fault;
    struct trial bare;
    struct trial retried; /* has no rule unless it was run */
};

struct judgement {
    enum outcome outcome;
    char detail[256]; /* printable */
};

/* In the order of RESULT_FORMATS. */
enum result_format {
    RESULTS_AS_TABLE,
    RESULTS_AS_JSON,
    RESULTS_AS_JUNIT
};

#define RESULT_FORMATS "table|json|junit"

const char *outcome_name(enum outcome outcome);
struct judgement judge(const struct trial *trial, const struct outputs *outputs);

/* Returns the number of findings. */
size_t results_print(enum result_format format, const struct subject *subject,
                     const struct experiment *experiments, size_t count);
