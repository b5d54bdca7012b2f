/* Reads the RETRY_* variables. */
#pragma once

#include "policy/base/destination.h"
#include "policy/config/keys.h"

struct environment {
    struct options options; /* its spans point into the variables that were read */
    struct policy_layer general;
    struct policy_layer per_call[RETRIED_KIND_COUNT];
};

enum variable_status {
    VARIABLE_TAKEN,   /* or empty, or not a RETRY_* variable at all */
    VARIABLE_REFUSED, /* a bad value, or a name that is nearly ours */
    VARIABLE_FOREIGN, /* a RETRY_* name that may be the program's own */
};

void environment_init(struct environment *environment);

/* Takes one NAME=VALUE. If it is refused, `complaint` says why and the default stays. */
enum variable_status environment_take(struct environment *environment, const char *assignment,
                                      struct text *complaint);
