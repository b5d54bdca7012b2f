/* A rule: selectors, and either policy keys or a fault. */
#pragma once

#include "policy/fault.h"
#include "policy/policy.h"
#include "policy/target.h"

/* A program answers to two names, because python3 is a link to python3.11. Either may be "". */
struct program {
    char invoked[NAME_SIZE];    /* the base name of the path that was run */
    char executable[NAME_SIZE]; /* the base name of the file that this led to */
};

struct rule {
    bool is_fault;
    bool names_calls; /* it has `call` */
    unsigned calls;   /* a bit for each enum call_kind */
    unsigned place;   /* its line in a file, or its position in a variable */
    const struct target *targets;
    size_t target_count;
    const char *programs; /* globs, each terminated, then an empty one; NULL for any program */
    uint64_t text_hash;
    uint64_t draw_key; /* sets a fault rule apart from all others; 0 until it is first needed */
    int64_t matched;   /* attempts so far, for a fault's `first` and `every` */
    union {
        struct policy_layer layer;
        struct fault_spec fault;
    };
};

struct rules {
    const char *source; /* the variable or the file, for messages */
    struct rule *each;
    size_t count;
};

enum match rule_match(const struct rule *rule, const struct destination *destination,
                      const struct program *program);

/* Lets fault rules that a reload left unchanged count on, so that `first=3` stays three. */
void rules_carry_counts(const struct rules *from, struct rules *to);
