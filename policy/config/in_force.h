/* Works out the policy in force for one destination, from the defaults, variables and rules. */
#pragma once

#include "policy/config/environment.h"
#include "policy/config/rule.h"

/* In the order in which they apply. */
enum rule_source {
    RULES_VARIABLE,
    CHAOS_VARIABLE,
    RULES_FILE,
    RULE_SOURCE_COUNT
};

struct settings {
    struct environment environment;
    struct rules rules[RULE_SOURCE_COUNT];
};

/* Starts as all zero. */
struct rule_cursor {
    enum rule_source source;
    size_t passed; /* of that source's rules */
};

/* Walks every rule in force, in the order in which they apply. NULL ends the walk. */
static inline struct rule *next_rule(const struct settings *in_force, struct rule_cursor *cursor)
{
    for (; cursor->source < RULE_SOURCE_COUNT; cursor->source++, cursor->passed = 0)
        if (cursor->passed < in_force->rules[cursor->source].count)
            return &in_force->rules[cursor->source].each[cursor->passed++];
    return NULL;
}

struct query {
    const struct destination *destination;
    const struct program *program;
    bool is_udp;         /* matters to a send */
    bool is_nonblocking; /* matters to a send */
    bool has_succeeded;  /* the destination has; this and the next matter to `startup` */
    int64_t age_ns;      /* of the process */
};

enum origin_type {
    ORIGIN_DEFAULT,
    ORIGIN_GENERAL_VARIABLE,
    ORIGIN_CALL_VARIABLE,
    ORIGIN_RULE,
    ORIGIN_DERIVED, /* a default that follows from another key */
    ORIGIN_STARTUP,
    ORIGIN_LOOPBACK, /* the default for a destination on this host */
    ORIGIN_SEND_CAP, /* the limit on a send's wait */
};

struct origin {
    enum origin_type type;
    const struct rules *rules; /* these two for ORIGIN_RULE */
    const struct rule *rule;
};

/*
 * Returns how closely the closest retry rule pointed at the destination. `origins` may be NULL;
 * otherwise it gets, for each enum policy_key, what set the value last.
 */
enum match policy_resolve(const struct settings *settings, const struct query *query,
                          struct policy *policy, struct origin *origins);

/* How much longer the policy's `startup` is in force, or 0. */
int64_t startup_left_ns(const struct policy *policy, const struct query *query);
