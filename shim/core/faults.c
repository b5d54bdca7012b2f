#include "shim/core/faults.h"

#include "shim/core/process.h"
#include "shim/core/settings.h"
#include "shim/core/shared_state.h"

/* Only a rule whose effect depends on the count is worth a trip to the state file. */
static int64_t next_ordinal(struct rule *rule, uint64_t rule_key)
{
    const struct fault_spec *spec = &rule->fault;
    bool depends_on_count = spec->first != UNLIMITED || spec->every > 1 ||
                            settings.environment.options.seed != UNLIMITED;
    int64_t shared = depends_on_count ? shared_state_next_ordinal(rule_key) : 0;
    rule->matched++;
    return shared > 0 ? shared : rule->matched;
}

/* Two rules with the same text must still draw apart. */
static uint64_t key_of(const struct rules *rules, const struct rule *rule)
{
    uint64_t key = hash_mix(rule->text_hash, (uint64_t)(rules - settings.rules));
    for (const struct rule *earlier = rules->each; earlier < rule; earlier++)
        if (earlier->text_hash == rule->text_hash)
            key = hash_mix(key, 0);
    return key | UINT64_C(1) << 63;
}

/* Processes that share a RETRY_STATE and a RETRY_SEED get the same one. */
static uint64_t fault_seed(void)
{
    const struct options *options = &settings.environment.options;
    bool is_shared = options->seed != UNLIMITED && shared_state_is_on();
    return is_shared ? (uint64_t)options->seed : process_random()->seed;
}

struct fault faults_draw(const struct destination *destination, const struct program *program,
                         int64_t now_ns)
{
    struct fault fault = {0};
    struct rule_cursor cursor = {0};
    for (struct rule *rule; (rule = next_rule(&settings, &cursor));) {
        if (!rule->is_fault || rule_match(rule, destination, program) == MATCH_NONE ||
            !fault_window_is_open(&rule->fault, now_ns - process.started_ns))
            continue;
        rule->draw_key =
            rule->draw_key ? rule->draw_key : key_of(&settings.rules[cursor.source], rule);
        fault_draw(&rule->fault, destination->kind, hash_mix(fault_seed(), rule->draw_key),
                   next_ordinal(rule, rule->draw_key), &fault);
    }
    return fault;
}
