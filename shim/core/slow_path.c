#include "shim/core/slow_path.h"

#include "shim/core/faults.h"
#include "shim/core/hooks.h"
#include "shim/core/log.h"
#include "shim/core/process.h"
#include "shim/core/settings.h"

enum {
    REMEMBERED_ANSWERS = 512
};

_Atomic unsigned slow_path_reasons;

/* The fingerprint of a destination and the rules' version, with the answer in its lowest bit. */
static _Atomic uint64_t answers[REMEMBERED_ANSWERS];

static unsigned calls_touched_by_layer(const struct policy_layer *layer)
{
    bool times_attempts = layer_sets(layer, KEY_ATTEMPT_TIMEOUT) ||
                          layer_sets(layer, KEY_STARTUP) || layer_sets(layer, KEY_RESOLVE);
    return times_attempts ? call_kind_bit(CALL_CONNECT) : 0;
}

static unsigned calls_touched_by_rule(const struct rule *rule)
{
    if (rule->is_fault)
        return rule->calls;
    for (size_t i = 0; i < rule->pattern_count; i++)
        if (rule->patterns[i].type == PATTERN_UNIX)
            return call_kind_bit(CALL_CONNECT);
    return calls_touched_by_layer(&rule->layer);
}

void slow_path_review_settings(bool has_chores)
{
    unsigned flags = calls_touched_by_layer(&settings.environment.general) |
                     calls_touched_by_layer(&settings.environment.per_call[CALL_CONNECT]);
    struct rule_cursor cursor = {0};
    for (const struct rule *rule; (rule = next_rule(&settings, &cursor));)
        flags |= calls_touched_by_rule(rule);
    if (hooks_are_loaded() || log_wants(LOG_LEVEL_DEBUG))
        flags |= SLOW_PATH_OBSERVED;
    faults_review();
    slow_path_reasons = flags | (has_chores ? SLOW_PATH_CHORES : 0);
}

static bool find_out(const struct destination *destination)
{
    const struct query query = {.destination = destination, .program = process_program()};
    struct rule_cursor cursor = {0};
    for (const struct rule *rule; (rule = next_rule(&settings, &cursor));)
        if (rule->is_fault && rule_match(rule, destination, query.program) != MATCH_NONE)
            return true;
    struct policy policy;
    enum match match = policy_resolve(&settings, &query, &policy, NULL);
    bool times_attempts =
        policy.attempt_timeout_ns != OFF || policy.startup_ns != OFF || policy.resolve_ns != OFF;
    return destination->kind == CALL_CONNECT &&
           (destination->is_unix ? match >= MATCH_NAMED : times_attempts);
}

bool slow_path_applies(const struct destination *destination)
{
    uint64_t place = hash_mix(destination_key(destination), address_hash(&destination->address));
    uint64_t fingerprint = hash_mix(place, faults_version) | 1;
    _Atomic uint64_t *slot = &answers[place % REMEMBERED_ANSWERS];
    uint64_t answer = *slot;
    if ((answer | 1) == fingerprint)
        return answer & 1;
    if (!lock_enter())
        return false;
    bool is_needed = find_out(destination);
    *slot = fingerprint - !is_needed;
    lock_leave();
    return is_needed;
}
