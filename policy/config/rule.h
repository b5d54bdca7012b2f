/* A rule: selectors, and either policy keys or a fault. */
#pragma once

#include "policy/base/destination.h"
#include "policy/base/search_list.h"
#include "policy/config/fault.h"
#include "policy/config/policy.h"

enum pattern_type {
    PATTERN_ANY_HOST,
    PATTERN_NAME,
    PATTERN_BLOCK,
    PATTERN_UNIX
};

struct pattern {
    enum pattern_type type;
    uint16_t port; /* 0 for any */
    uint8_t prefix_bits;
    bool is_local;  /* from `listen`: it picks accepted connections, and no others */
    bool is_dotted; /* a name or a glob that spells out the end of a domain */
    struct address block;
    const char *glob;
};

/* How closely a rule points at a destination. Later values are closer. */
enum match {
    MATCH_NONE,
    MATCH_BROAD,   /* no `to`, a port alone, or * */
    MATCH_NAMED,   /* a name, a glob, a block or a path */
    MATCH_ADDRESS, /* this very address */
};

/* `text` is rewritten in place and must outlive the pattern; the byte after it is overwritten. */
bool pattern_parse(char *text, size_t length, struct pattern *pattern);

enum match pattern_match(const struct pattern *pattern, const struct destination *destination);
bool pattern_can_match_lookup(const struct pattern *pattern);

/* Splits HOST:PORT, [V6]:PORT or :PORT. A bare IPv6 address has no port. 0 means none. */
bool split_host_port(struct span text, struct span *host, uint16_t *port);

/* A program answers to two names, because python3 is a link to python3.11. Either may be "". */
struct program {
    char invoked[NAME_SIZE];    /* the base name of the path that was run */
    char executable[NAME_SIZE]; /* the base name of the file that this led to */
};

/* Asked only when a short name misses a pattern with a domain, so other runs never read the list.
 */
typedef const struct search_list *search_list_source(void);

struct rule {
    bool is_fault;
    bool may_be_two;  /* its text looks like two rules on one line */
    bool names_calls; /* it has `call` */
    unsigned calls;   /* a bit for each enum call_kind */
    unsigned place;   /* its line in a file, or its position in a variable */
    const struct pattern *patterns;
    size_t pattern_count;
    const char *programs; /* globs, each terminated, then an empty one; NULL for any program */
    search_list_source *search_list;
    uint64_t text_hash;
    _Atomic uint64_t draw_key; /* sets a fault rule apart from all others; 0 until needed */
    _Atomic int64_t matched;   /* attempts so far, for a fault's `first` and `every` */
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

bool rule_covers_program(const struct rule *rule, const struct program *program);

/* Lets fault rules that a reload left unchanged count on, so that `first=3` stays three. */
void rules_carry_counts(const struct rules *from, struct rules *to);
