#include "policy/config/in_force.h"

#include <errno.h>
#include <netdb.h>
#include <string.h>

enum {
    DERIVED_MAX_DELAY_FACTOR = 25
};

/* A refusal from this host is nearly free. */
#define LOOPBACK_MAX_DELAY_NS (25 * MILLISECOND)
#define STARTUP_RESOLVE_NS SECOND
/* Long enough for the kernel to repeat a lost SYN once. */
#define SILENT_HANDSHAKE_NS (2 * SECOND)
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

static void derive(struct layering *layering, enum policy_key key, int64_t *field, int64_t value,
                   enum origin_type origin)
{
    if (layering->given >> key & 1)
        return;
    *field = value;
    note_origin(layering, key, (struct origin){.type = origin});
}

static bool is_on_this_host(const struct destination *destination)
{
    return destination->has_address
               ? address_is_loopback(&destination->address)
               : destination->is_unix || strcmp(destination->name, "localhost") == 0;
}

static void derive_defaults(struct layering *layering, const struct destination *destination)
{
    struct policy *policy = layering->policy;
    /* Shorter waits would use up a count of attempts sooner, or change a schedule that was chosen.
     */
    unsigned schedule = 1U << KEY_DELAY | 1U << KEY_BACKOFF | 1U << KEY_MULTIPLIER;
    if (policy->attempts != UNLIMITED)
        derive(layering, KEY_DEADLINE, &policy->deadline_ns, UNLIMITED, ORIGIN_DERIVED);
    else if (destination->kind == CALL_CONNECT && !(layering->given & schedule) &&
             is_on_this_host(destination)) {
        policy->unready_max_delay_ns = policy->max_delay_ns;
        derive(layering, KEY_MAX_DELAY, &policy->max_delay_ns, LOOPBACK_MAX_DELAY_NS,
               ORIGIN_LOOPBACK);
    }
    if (layering->given >> KEY_DELAY & 1)
        derive(layering, KEY_MAX_DELAY, &policy->max_delay_ns,
               smaller(capped_product(policy->delay.each_ns[0], DERIVED_MAX_DELAY_FACTOR),
                       UNLIMITED - 1),
               ORIGIN_DERIVED);
    if (policy->backoff != BACKOFF_EXPONENTIAL || policy->delay.count > 1)
        derive(layering, KEY_JITTER, &policy->jitter, JITTER_NONE, ORIGIN_DERIVED);
}

int64_t startup_left_ns(const struct policy *policy, const struct query *query)
{
    bool is_over = policy->startup_ns == OFF || policy->attempts == 1 || query->has_succeeded ||
                   query->destination->kind == CALL_SEND;
    return is_over ? 0 : larger(policy->startup_ns - query->age_ns, 0);
}

static void apply_startup(struct layering *layering, const struct query *query)
{
    struct policy *policy = layering->policy;
    const struct destination *destination = query->destination;
    const struct origin origin = {.type = ORIGIN_STARTUP};
    int64_t left_ns = startup_left_ns(policy, query);
    if (left_ns > policy->deadline_ns) {
        policy->deadline_ns = left_ns;
        note_origin(layering, KEY_DEADLINE, origin);
    }
    if (left_ns > 0 && destination->kind == CALL_GETADDRINFO) {
        error_set_add(&policy->on.added, EAI_NONAME);
        note_origin(layering, KEY_ON, origin);
    }
    if (destination->kind != CALL_CONNECT || destination->is_unix || policy->attempts == 1)
        return;
    if (left_ns > 0) {
        derive(layering, KEY_RESOLVE, &policy->resolve_ns, STARTUP_RESOLVE_NS, ORIGIN_STARTUP);
        derive(layering, KEY_ATTEMPT_TIMEOUT, &policy->attempt_timeout_ns, SILENT_HANDSHAKE_NS,
               ORIGIN_STARTUP);
    } else if (policy->resolve_ns != OFF && destination->name[0])
        /* A name is looked up between attempts, so a silent one has to end. */
        derive(layering, KEY_ATTEMPT_TIMEOUT, &policy->attempt_timeout_ns,
               larger(policy->resolve_ns, SILENT_HANDSHAKE_NS), ORIGIN_DERIVED);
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
    derive_defaults(&layering, query->destination);
    apply_startup(&layering, query);
    if (kind == CALL_SEND && policy->deadline_ns > send_cap_ns(&layering, query)) {
        policy->deadline_ns = send_cap_ns(&layering, query);
        note_origin(&layering, KEY_DEADLINE, (struct origin){.type = ORIGIN_SEND_CAP});
    }
    return closest;
}
