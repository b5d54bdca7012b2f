#include "policy/resolution.h"

#include <errno.h>
#include <netdb.h>
#include <string.h>

enum {
    DERIVED_MAX_DELAY_FACTOR = 25
};

#define SEND_CAP_NS (50 * MILLISECOND)
#define NONBLOCKING_SEND_CAP_NS (10 * MILLISECOND)

static const struct {
    int64_t deadline_ns;
    int64_t delay_ns;
    int64_t max_delay_ns;
    int on[12];
} defaults[CALL_KIND_COUNT] = {
    [CALL_CONNECT] = {10 * SECOND,
                      10 * MILLISECOND,
                      200 * MILLISECOND,
                      {ECONNREFUSED, ETIMEDOUT, EHOSTUNREACH, EHOSTDOWN, ENETUNREACH, ENETDOWN,
                       EADDRNOTAVAIL, ENOBUFS, ENOMEM, EAGAIN}},
    [CALL_GETADDRINFO] = {10 * SECOND,
                          50 * MILLISECOND,
                          SECOND,
                          {EAI_AGAIN, EAI_MEMORY, EMFILE, ENFILE, ENOBUFS, ENOMEM, EAGAIN}},
    [CALL_SEND] = {SEND_CAP_NS, MILLISECOND, 10 * MILLISECOND, {ENOBUFS, ENOMEM}},
};

struct resolution {
    struct policy *policy;
    struct origin *origins;
    unsigned given;
    const struct policy *own_deadline; /* the last one that was aimed at this very call */
    bool has_own_attempts;             /* the attempts in force were aimed at it too */
};

static void retry_on(struct policy *policy, const int *errors)
{
    for (; *errors; errors++)
        error_set_add(&policy->on.added, *errors);
}

static void set_defaults(struct policy *policy, const struct query *query)
{
    enum call_kind kind = query->destination->kind;
    *policy = (struct policy){
        .attempts = UNLIMITED,
        .deadline_ns = defaults[kind].deadline_ns,
        .backoff = BACKOFF_EXPONENTIAL,
        .delay = {1, {defaults[kind].delay_ns}},
        .max_delay_ns = defaults[kind].max_delay_ns,
        .multiplier = 2 * (int64_t)MILLIONTHS,
        .jitter = JITTER_EQUAL,
        .attempt_timeout_ns = OFF,
        .addresses = ADDRESSES_LAST,
        .resolve_ns = OFF,
        .breaker = 3,
        .cooldown_ns = MINUTE,
        .rate = 100,
    };
    retry_on(policy, defaults[kind].on);
    if (kind == CALL_CONNECT && query->destination->is_unix)
        retry_on(policy, (const int[]){ENOENT, 0});
    if (kind == CALL_SEND && query->is_udp)
        retry_on(policy, (const int[]){ENETUNREACH, EHOSTUNREACH, ENETDOWN, 0});
}

static void note_origin(struct resolution *resolution, enum policy_key key, struct origin origin)
{
    if (resolution->origins)
        resolution->origins[key] = origin;
}

static void note_aim(struct resolution *resolution, const struct policy_layer *layer,
                     struct origin origin)
{
    bool is_aimed =
        origin.type == ORIGIN_CALL_VARIABLE || (origin.rule && origin.rule->names_calls);
    if (is_aimed && layer_sets(layer, KEY_DEADLINE))
        resolution->own_deadline = &layer->values;
    if (layer_sets(layer, KEY_ATTEMPTS))
        resolution->has_own_attempts = is_aimed;
}

static void apply(struct resolution *resolution, const struct policy_layer *layer,
                  struct origin origin)
{
    for (enum policy_key key = 0; key < POLICY_KEY_COUNT; key++) {
        if (!layer_sets(layer, key))
            continue;
        if (key == KEY_ON)
            error_edit_apply(&layer->values.on, &resolution->policy->on.added);
        else
            value_copy(&policy_keys[key], &layer->values, resolution->policy);
        note_origin(resolution, key, origin);
    }
    resolution->given |= layer->given;
    note_aim(resolution, layer, origin);
}

static enum match apply_rules(struct resolution *resolution, const struct settings *settings,
                              const struct query *query)
{
    enum match closest = MATCH_NONE;
    for (const struct rules *rules = settings->rules; rules < settings->rules + RULE_SOURCE_COUNT;
         rules++)
        for (size_t i = 0; i < rules->count; i++) {
            const struct rule *rule = &rules->each[i];
            enum match match =
                rule->is_fault ? MATCH_NONE : rule_match(rule, query->destination, query->program);
            if (match != MATCH_NONE)
                apply(resolution, &rule->layer, (struct origin){ORIGIN_RULE, rules, rule});
            if (match > closest)
                closest = match;
        }
    return closest;
}

static void derive(struct resolution *resolution, enum policy_key key, int64_t *field,
                   int64_t value)
{
    if (resolution->given >> key & 1)
        return;
    *field = value;
    note_origin(resolution, key, (struct origin){.type = ORIGIN_DERIVED});
}

static void derive_defaults(struct resolution *resolution)
{
    struct policy *policy = resolution->policy;
    if (policy->attempts != UNLIMITED)
        derive(resolution, KEY_DEADLINE, &policy->deadline_ns, UNLIMITED);
    if (resolution->given >> KEY_DELAY & 1)
        derive(resolution, KEY_MAX_DELAY, &policy->max_delay_ns,
               smaller(capped_product(policy->delay.each_ns[0], DERIVED_MAX_DELAY_FACTOR),
                       UNLIMITED - 1));
    if (policy->backoff != BACKOFF_EXPONENTIAL || policy->delay.count > 1)
        derive(resolution, KEY_JITTER, &policy->jitter, JITTER_NONE);
}

/* Only a setting that is aimed at sends can make one wait for long. */
static int64_t send_cap_ns(const struct resolution *resolution, const struct query *query)
{
    if (resolution->own_deadline)
        return resolution->own_deadline->deadline_ns;
    if (resolution->has_own_attempts && resolution->policy->attempts != UNLIMITED)
        return UNLIMITED;
    return query->is_nonblocking ? NONBLOCKING_SEND_CAP_NS : SEND_CAP_NS;
}

enum match policy_resolve(const struct settings *settings, const struct query *query,
                          struct policy *policy, struct origin *origins)
{
    enum call_kind kind = query->destination->kind;
    struct resolution resolution = {.policy = policy, .origins = origins};
    if (origins)
        memset(origins, 0, POLICY_KEY_COUNT * sizeof *origins);
    set_defaults(policy, query);
    apply(&resolution, &settings->environment.general,
          (struct origin){.type = ORIGIN_GENERAL_VARIABLE});
    apply(&resolution, &settings->environment.per_call[kind],
          (struct origin){.type = ORIGIN_CALL_VARIABLE});
    enum match closest = apply_rules(&resolution, settings, query);
    derive_defaults(&resolution);
    if (kind == CALL_SEND && policy->deadline_ns > send_cap_ns(&resolution, query)) {
        policy->deadline_ns = send_cap_ns(&resolution, query);
        note_origin(&resolution, KEY_DEADLINE, (struct origin){.type = ORIGIN_SEND_CAP});
    }
    return closest;
}
