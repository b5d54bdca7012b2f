#include "policy/config/in_force.h"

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
} defaults[RETRIED_KIND_COUNT] = {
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

struct layering {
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
        .startup_ns = OFF,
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

static void note_origin(struct layering *layering, enum policy_key key, struct origin origin)
{
    if (layering->origins)
        layering->origins[key] = origin;
}

static void note_aim(struct layering *layering, const struct policy_layer *layer,
                     struct origin origin)
{
    bool is_aimed =
        origin.type == ORIGIN_CALL_VARIABLE || (origin.rule && origin.rule->names_calls);
    if (is_aimed && layer_sets(layer, KEY_DEADLINE))
        layering->own_deadline = &layer->values;
    if (layer_sets(layer, KEY_ATTEMPTS))
        layering->has_own_attempts = is_aimed;
}

static void apply(struct layering *layering, const struct policy_layer *layer, struct origin origin)
{
    for (enum policy_key key = 0; key < POLICY_KEY_COUNT; key++) {
        if (!layer_sets(layer, key))
            continue;
        if (key == KEY_ON)
            error_edit_apply(&layer->values.on, &layering->policy->on.added);
        else
            value_copy(&policy_keys[key], &layer->values, layering->policy);
        note_origin(layering, key, origin);
    }
    layering->given |= layer->given;
    note_aim(layering, layer, origin);
}

static enum match apply_rules(struct layering *layering, const struct settings *settings,
                              const struct query *query)
{
    enum match closest = MATCH_NONE;
    struct rule_cursor cursor = {0};
    for (const struct rule *rule; (rule = next_rule(settings, &cursor));) {
        enum match match =
            rule->is_fault ? MATCH_NONE : rule_match(rule, query->destination, query->program);
        if (match != MATCH_NONE)
            apply(layering, &rule->layer,
                  (struct origin){ORIGIN_RULE, &settings->rules[cursor.source], rule});
        if (match > closest)
            closest = match;
    }
    return closest;
}

static void derive(struct layering *layering, enum policy_key key, int64_t *field, int64_t value)
{
    if (layering->given >> key & 1)
        return;
    *field = value;
    note_origin(layering, key, (struct origin){.type = ORIGIN_DERIVED});
}

static void derive_defaults(struct layering *layering)
{
    struct policy *policy = layering->policy;
    if (policy->attempts != UNLIMITED)
        derive(layering, KEY_DEADLINE, &policy->deadline_ns, UNLIMITED);
    if (layering->given >> KEY_DELAY & 1)
        derive(layering, KEY_MAX_DELAY, &policy->max_delay_ns,
               smaller(capped_product(policy->delay.each_ns[0], DERIVED_MAX_DELAY_FACTOR),
                       UNLIMITED - 1));
    if (policy->backoff != BACKOFF_EXPONENTIAL || policy->delay.count > 1)
        derive(layering, KEY_JITTER, &policy->jitter, JITTER_NONE);
}

/* Only a setting that is aimed at sends can make one wait for long. */
static int64_t send_cap_ns(const struct layering *layering, const struct query *query)
{
    if (layering->own_deadline)
        return layering->own_deadline->deadline_ns;
    if (layering->has_own_attempts && layering->policy->attempts != UNLIMITED)
        return UNLIMITED;
    return query->is_nonblocking ? NONBLOCKING_SEND_CAP_NS : SEND_CAP_NS;
}

enum match policy_resolve(const struct settings *settings, const struct query *query,
                          struct policy *policy, struct origin *origins)
{
    enum call_kind kind = query->destination->kind;
    struct layering layering = {.policy = policy, .origins = origins};
    if (origins)
        memset(origins, 0, POLICY_KEY_COUNT * sizeof *origins);
    set_defaults(policy, query);
    apply(&layering, &settings->environment.general,
          (struct origin){.type = ORIGIN_GENERAL_VARIABLE});
    apply(&layering, &settings->environment.per_call[kind],
          (struct origin){.type = ORIGIN_CALL_VARIABLE});
    enum match closest = apply_rules(&layering, settings, query);
    derive_defaults(&layering);
    if (kind == CALL_SEND && policy->deadline_ns > send_cap_ns(&layering, query)) {
        policy->deadline_ns = send_cap_ns(&layering, query);
        note_origin(&layering, KEY_DEADLINE, (struct origin){.type = ORIGIN_SEND_CAP});
    }
    return closest;
}
