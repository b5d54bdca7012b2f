/* The tables that declare every setting. */
#pragma once

#include "policy/config/fault.h"
#include "policy/config/policy.h"
#include "policy/config/value.h"

enum log_level {
    LOG_LEVEL_OFF,
    LOG_LEVEL_WARN,
    LOG_LEVEL_INFO,
    LOG_LEVEL_DEBUG
};
enum log_format {
    LOG_FORMAT_TEXT,
    LOG_FORMAT_JSON
};
enum stats_mode {
    STATS_AUTO,
    STATS_ALWAYS,
    STATS_OFF
};

/* The settings of a whole process. An unset span is empty. */
struct options {
    struct span rules;
    struct span chaos;
    struct span config;
    int64_t reload_ns;
    int64_t seed; /* UNLIMITED if none was given */
    int64_t disable;
    struct span log;
    int64_t log_level;  /* enum log_level */
    int64_t log_format; /* enum log_format */
    int64_t stats;      /* enum stats_mode */
    struct span report;
    struct span state;
    struct span hooks;
};

enum {
    OPTION_KEY_COUNT = 13
};

extern const struct key policy_keys[POLICY_KEY_COUNT]; /* fields of struct policy */
extern const struct key fault_keys[FAULT_KEY_COUNT];   /* fields of struct fault_spec */
extern const struct key option_keys[OPTION_KEY_COUNT]; /* fields of struct options */

/* Ignores case. NULL if the table has no such key. */
const struct key *key_find(const struct key *table, size_t count, struct span name);

const struct key *option_named(const char *name);

/* These write PREFIX_CALL_NAME and call-name. `call` may be NULL. */
void key_format_name(struct text *text, const char *prefix, const struct key *key,
                     const char *call);
void key_format_flag(struct text *text, const struct key *key, const char *call);

/* Finds the setting that a wrong name was meant to be. */

/* The key in `table` that `name` misspells, or is a common guess for. NULL if there is none. */
const struct key *guess_key(const struct key *table, size_t count, struct span name);

/* Whether two words differ by at most one added, dropped, changed or swapped letter. */
bool is_misspelling(struct span typed, const char *word);
