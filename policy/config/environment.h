/*
 * Reads the variables. Each setting has three spellings:
 *
 *     RETRY_DELAY            generic, so it may be the program's own
 *     RETRYSHIM_DELAY        once any setting is spelt so, RETRY_* is left to the program
 *     RETRYSHIM_RUN_DELAY    a flag of the command, which changes neither of the others
 *
 * A flag beats the variable that it found, which the command copies to RETRYSHIM_RUN_OVER_<NAME>.
 * A descendant that gives that variable a new value beats the flag.
 */
#pragma once

#include "policy/base/destination.h"
#include "policy/config/keys.h"

#define GENERIC_PREFIX "RETRY_"
#define OWN_PREFIX "RETRYSHIM_"
#define FLAG_PREFIX OWN_PREFIX "RUN_"
#define OVERRIDDEN_PREFIX FLAG_PREFIX "OVER_"

enum {
    VARIABLE_NAME_SIZE = 48
};

struct environment {
    struct options options; /* its spans point into the variables that were read */
    struct policy_layer general;
    struct policy_layer per_call[RETRIED_KIND_COUNT];
    bool uses_own_prefix;
    /* A bit for each key that a flag set: of each call, then the general ones, then the options. */
    unsigned flagged[RETRIED_KIND_COUNT + 2];
};

/* What there is to say about a variable. In each case it has no effect. */
enum remark {
    REMARK_REFUSED, /* it is surely ours, and has a bad value or a name that is nearly right */
    REMARK_DOUBTFUL_VALUE, /* a generic name of ours with a value that is not */
    REMARK_DOUBTFUL_NAME,  /* a generic name that is nearly ours */
    REMARK_FOREIGN,        /* any other name that has one of our prefixes */
    REMARK_KIND_COUNT
};

/* Where each kind goes. One that is all zero drops its kind. */
struct remarks {
    struct line_sink of[REMARK_KIND_COUNT];
};

/* The defaults. */
void environment_init(struct environment *environment);

/* `variables` is an array such as environ, or NULL. */
void environment_read(struct environment *environment, char *const *variables,
                      const struct remarks *remarks);

/* Whether NAME=VALUE starts with RETRY_ or RETRYSHIM_, in any case. */
bool variable_has_our_prefix(const char *assignment);

/* The part of a variable's name after either prefix. Empty if it has neither. */
struct span variable_setting_name(const char *assignment);

/* The variable as this user would spell it, or the flag if one set it. `call` may be NULL. */
void environment_format_variable(struct text *text, const struct environment *environment,
                                 const struct key *key, const char *call);
