#include "shim/core/slow_path.h"

#include "shim/core/faults.h"
#include "shim/core/hooks.h"
#include "shim/core/log.h"
#include "shim/core/process.h"
#include "shim/core/settings.h"

enum {
    REMEMBERED_ANSWERS = 512,
    ANSWER_APPLIES = 1,
    ANSWER_CHECKS_READINESS = 2,
    ANSWER_BITS = 3
};

_Atomic unsigned slow_path_reasons;

/* The fingerprint of a destination and the rules' version, with the answer in its lowest bits. */
static _Atomic uint64_t answers[REMEMBERED_ANSWERS];

static unsigned reasons_of_layer(const struct policy_layer *layer)
{
    bool times_attempts = layer_sets(layer, KEY_ATTEMPT_TIMEOUT) ||
                          layer_sets(layer, KEY_STARTUP) || layer_sets(layer, KEY_RESOLVE);
    return (times_attempts ? call_kind_bit(CALL_CONNECT) : 0) |
           (layer_sets(layer, KEY_READY) ? SLOW_PATH_READINESS : 0);
}

static unsigned reasons_of_rule(const struct rule *rule)
{
    if (rule->is_fault)
        return rule->calls;
    unsigned flags = reasons_of_layer(&rule->layer);
    for (size_t i = 0; i < rule->pattern_count; i++) {
        if (rule->patterns[i].type == PATTERN_UNIX)
            flags |= call_kind_bit(CALL_CONNECT);
        if (rule->patterns[i].type != PATTERN_ANY_HOST)
            flags |= SLOW_PATH_READINESS;
    }
    return flags;
}

void slow_path_review_settings(bool has_chores)
{
    unsigned flags = reasons_of_layer(&settings.environment.general) |
                     reasons_of_layer(&settings.environment.per_call[CALL_CONNECT]);
    struct rule_cursor cursor = {0};
    for (const struct rule *rule; (rule = next_rule(&settings, &cursor));)
        flags |= reasons_of_rule(rule);
    if (hooks_are_loaded() || log_wants(LOG_LEVEL_DEBUG))
        flags |= SLOW_PATH_OBSERVED;
    faults_review();
    slow_path_reasons = flags | (has_chores ? SLOW_PATH_CHORES : 0);
}

static unsigned find_out(const struct destination *destination)
{
    const struct query query = {.destination = destination, .program = process_program()};
    struct policy policy;
    enum match match = policy_resolve(&settings, &query, &policy, NULL);
    bool times_attempts =
        policy.attempt_timeout_ns != OFF || policy.startup_ns != OFF || policy.resolve_ns != OFF;
    bool applies = destination->kind == CALL_CONNECT &&
                   (destination->is_unix ? match >= MATCH_NAMED : times_attempts);
    struct rule_cursor cursor = {0};
    for (const struct rule *rule; !applies && (rule = next_rule(&settings, &cursor));)
        applies = rule->is_fault && rule_match(rule, destination, query.program) != MATCH_NONE;
    bool checks_readiness = policy.ready.mode == READY_AUTO
                                ? match >= MATCH_NAMED && policy.attempts > 1
                                : policy.ready.mode != READY_OFF;
    return (applies ? ANSWER_APPLIES : 0) | (checks_readiness ? ANSWER_CHECKS_READINESS : 0);
}

static unsigned answer_for(const struct destination *destination)
{
    uint64_t place = hash_mix(destination_key(destination), address_hash(&destination->address));
    uint64_t fingerprint = hash_mix(place, faults_version) & ~(uint64_t)ANSWER_BITS;
    _Atomic uint64_t *slot = &answers[place % REMEMBERED_ANSWERS];
    uint64_t remembered = *slot;
    if ((remembered & ~(uint64_t)ANSWER_BITS) == fingerprint)
        return remembered & ANSWER_BITS;
    if (!lock_enter())
        return 0;
    unsigned answer = find_out(destination);
    *slot = fingerprint | answer;
    lock_leave();
    return answer;
}

bool slow_path_applies(const struct destination *destination)
{
    return answer_for(destination) & ANSWER_APPLIES;
}

bool slow_path_checks_readiness(const struct destination *destination)
{
    return (atomic_load_explicit(&slow_path_reasons, memory_order_relaxed) & SLOW_PATH_READINESS) &&
           (answer_for(destination) & ANSWER_CHECKS_READINESS);
}
