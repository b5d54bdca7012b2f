/* Builds the policy's inputs from the text that a user would write. */
#pragma once

#include "policy/config/in_force.h"
#include "policy/config/rule_parser.h"
#include "policy/retry.h"
#include "tests/support/check/suite.h"

/* Every property test draws this many cases from this seed. */
enum {
    PROPERTY_CASES = 2000,
    PROPERTY_SEED = 20
};

/* A text that lasts until the end of the enclosing block. */
#define SCRATCH (&(struct text){(char[4096]){0}, 0, 4096})

/* The program that every query comes from. */
extern const struct program test_program;

/* Appends each line, with a line end, to the text. */
struct line_sink lines_into(struct text *text);

/* "10.0.0.1:80", "db@10.0.0.1:80" for an address that has a name, "db" alone, or "unix:/path". */
struct destination destination_from(enum call_kind kind, const char *description);
struct address address_from(const char *ip);

/* Rules see a search list of ns.svc.cluster.local and svc.cluster.local, with ndots:3. */
extern int search_list_readings;

struct parsed_rules {
    struct rules rules;
    bool is_sound;
    const char *complaints;
};

struct parsed_rules parse_span(enum rule_syntax syntax, const char *source, struct span text);
struct parsed_rules parse_rules(enum rule_syntax syntax, const char *text);
/* Fails the test if the parser complains. */
struct rules sound_rules(enum rule_syntax syntax, const char *text);

/* One NAME=VALUE a line. */
struct environment environment_from(const char *variables, const struct remarks *remarks);
/* The same, where FILE=TEXT gives the text of the rule file. All of it must be valid. */
struct settings settings_from(const char *variables);
struct policy policy_for(const char *variables, struct query query);
/* The policy for a connect to db@10.0.0.1:5432. */
struct policy connect_policy(const char *variables);
/* A call to this destination that has made no attempt. It starts at START_NS. */
struct retry retry_for(const char *variables, enum call_kind kind, const char *description);
#define START_NS (1000 * SECOND)

/* Any policy that settings can give, with durations from nanoseconds to centuries. */
struct policy random_policy(struct random *random);
int64_t random_magnitude(struct random *random);

const char *value_text(const struct key *key, const void *record);
/* The keys in `mask`, as the words of a rule. */
const char *policy_text(const struct policy *policy, unsigned mask);
