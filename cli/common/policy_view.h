/* Shows the loaded settings: values, rules, and where each came from. */
#pragma once

#include "cli/common/message.h"
#include "policy/config/in_force.h"

/* "RETRY_RULES, rule 2" or "FILE:LINE". */
struct words rule_place(const struct rules *rules, const struct rule *rule);

/* A variable, a flag, a rule's place or "default". */
struct words origin_words(const struct origin *origin, enum policy_key key, enum call_kind kind);

/* A line for each key, with its origin. Unless `in_full`, defaults are left out. */
void print_values(const struct policy *policy, const struct origin *origins, enum call_kind kind,
                  bool in_full);

/* Each of these starts its words with a space, and ends no line. */
void print_selectors(const struct rule *rule);
void print_rule_keys(const struct rule *rule);
