/* The one parser for RETRY_RULES, RETRY_CHAOS and the RETRY_CONFIG file. It allocates nothing. */
#pragma once

#include "policy/base/text.h"
#include "policy/config/rule.h"

enum {
    MAX_RULES = 10000,
    MAX_RULE_TEXT_BYTES = 4 << 20,
    COMPLAINT_SIZE = 512
};

enum rule_syntax {
    SYNTAX_RETRY, /* a variable of retry rules */
    SYNTAX_CHAOS, /* a variable of fault rules */
    SYNTAX_FILE,  /* each rule starts with `retry` or `chaos` */
};

struct rule_input {
    const char *source; /* must outlive the rules */
    enum rule_syntax syntax;
    struct span text;
    search_list_source *search_list; /* may be NULL */
};

/* The bytes of memory that rules_parse needs for this text. */
size_t rules_memory_needed(struct span text);

/*
 * Parses into `memory`, which is aligned as by malloc and holds all that the rules point to.
 * Returns false if it complained. What was sound is in `rules` even then: a bad policy value
 * costs its own word, and any other fault its whole rule, lest it apply more widely than meant.
 */
bool rules_parse(const struct rule_input *input, void *memory, struct rules *rules,
                 struct line_sink complaints);
