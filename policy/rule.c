#include "policy/rule.h"

#include <string.h>

static bool program_matches(const char *globs, const struct program *program)
{
    for (; *globs; globs += strlen(globs) + 1)
        if (glob_matches(globs, program->invoked) || glob_matches(globs, program->executable))
            return true;
    return false;
}

enum match rule_match(const struct rule *rule, const struct destination *destination,
                      const struct program *program)
{
    if (!(rule->calls & call_kind_bit(destination->kind)) ||
        (rule->programs && !program_matches(rule->programs, program)))
        return MATCH_NONE;
    /* Programs probe unix paths expecting failure, so only a fault that names one strikes it. */
    bool needs_naming = rule->is_fault && destination->is_unix && destination->kind == CALL_CONNECT;
    enum match closest = rule->target_count == 0 && !needs_naming ? MATCH_BROAD : MATCH_NONE;
    for (size_t i = 0; i < rule->target_count; i++) {
        enum match match = target_match(&rule->targets[i], destination);
        if (match > closest)
            closest = match;
    }
    return closest;
}

void rules_carry_counts(const struct rules *from, struct rules *to)
{
    for (size_t i = 0; i < from->count; i++)
        for (size_t j = 0; from->each[i].matched > 0 && j < to->count; j++)
            if (to->each[j].text_hash == from->each[i].text_hash && to->each[j].matched == 0) {
                to->each[j].matched = from->each[i].matched;
                break;
            }
}
