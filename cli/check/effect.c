#include "cli/check/effect.h"

#include "cli/common/policy_view.h"
#include "shim/core/settings.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* Every rule is tried against a sample of every other. */
enum {
    MOST_RULES_COMPARED = 2000
};

/* A rule or a family of variables, and what has become of its keys. */
struct source {
    struct origin origin;
    const struct policy_layer *layer;
    unsigned calls;
    unsigned calls_reached;
    unsigned effective; /* a bit for each key that matters to some call */
    struct verdict_on_key {
        const char *why_not;
        enum policy_key culprit; /* with its origin, unless that is ORIGIN_DEFAULT */
        struct origin origin;
        enum call_kind kind;
    } futile[POLICY_KEY_COUNT];
};

static struct source *sources;
static size_t source_count;

static void add_source(struct origin origin, const struct policy_layer *layer, unsigned calls)
{
    sources = resized(sources, source_count + 1, sizeof *sources);
    sources[source_count++] = (struct source){.origin = origin, .layer = layer, .calls = calls};
}

static bool suits_call(enum policy_key key, enum call_kind kind)
{
    bool is_for_connects = key == KEY_ATTEMPT_TIMEOUT || key == KEY_ADDRESSES || key == KEY_READY ||
                           key == KEY_RESOLVE;
    bool is_for_servers = key == KEY_STARTUP || key == KEY_FAILOVER;
    return kind == CALL_CONNECT || (!is_for_connects && (kind != CALL_SEND || !is_for_servers));
}

/* Why the key's value makes no difference to this policy, or NULL. `culprit` is the key to blame.
 */
static const char *why_idle(const struct policy *policy, enum policy_key key,
                            enum policy_key *culprit)
{
    bool is_list = policy->delay.count > 1;
    *culprit = KEY_ATTEMPTS;
    if (policy->attempts == 1 && key != KEY_ATTEMPTS && key != KEY_ATTEMPT_TIMEOUT &&
        key != KEY_READY)
        return "retries stay off until attempts is above 1 or unlimited";
    *culprit = is_list ? KEY_DELAY : KEY_BACKOFF;
    if (key == KEY_MULTIPLIER && (is_list || policy->backoff != BACKOFF_EXPONENTIAL))
        return "the waits are not exponential";
    if (key == KEY_MAX_DELAY && policy->jitter != JITTER_DECORRELATED &&
        (is_list || policy->backoff == BACKOFF_FIXED))
        return "the waits do not grow";
    *culprit = KEY_BREAKER;
    return key == KEY_COOLDOWN && policy->breaker == OFF ? "the breaker is off" : NULL;
}

static void judge_source(struct source *source, const struct policy *policy,
                         const struct origin *origins, enum call_kind kind)
{
    source->calls_reached |= call_kind_bit(kind);
    for (enum policy_key key = 0; key < POLICY_KEY_COUNT; key++) {
        if (!layer_sets(source->layer, key) || !suits_call(key, kind))
            continue;
        enum policy_key culprit = key;
        /* Edits to `on` add up. */
        bool stands = key == KEY_ON || (origins[key].type == source->origin.type &&
                                        origins[key].rule == source->origin.rule);
        const char *why_not = stands ? why_idle(policy, key, &culprit) : "it is always overridden";
        if (!why_not)
            source->effective |= 1U << key;
        else if (!source->futile[key].why_not)
            source->futile[key] = (struct verdict_on_key){why_not, culprit, origins[culprit], kind};
    }
}

static void try_sample(struct destination destination, const struct program *program)
{
    bool has_address = destination.has_address;
    uint16_t port = destination.port;
    for (enum call_kind kind = 0; kind < RETRIED_KIND_COUNT; kind++) {
        if (kind == CALL_GETADDRINFO && destination.is_unix)
            continue;
        destination.kind = kind;
        destination.has_address = has_address && kind != CALL_GETADDRINFO;
        destination.port = kind == CALL_GETADDRINFO ? 0 : port;
        struct policy policy;
        struct origin origins[POLICY_KEY_COUNT];
        /* Before a first success, `startup` would hide the deadline. */
        const struct query query = {
            .destination = &destination, .program = program, .has_succeeded = true};
        policy_resolve(&settings, &query, &policy, origins);
        for (struct source *source = sources; source < sources + source_count; source++)
            if (source->calls & call_kind_bit(kind) &&
                (!source->origin.rule ||
                 rule_match(source->origin.rule, &destination, program) != MATCH_NONE))
                judge_source(source, &policy, origins, kind);
    }
}

/* A glob serves as its own sample: it matches itself, and no narrower pattern. */
static void try_samples_of(const struct rule *rule)
{
    const char *glob = rule->programs ? rule->programs : "";
    do {
        struct program program = {0};
        span_copy(span_of(glob), program.invoked, sizeof program.invoked);
        if (rule->pattern_count == 0)
            try_sample((struct destination){0}, &program);
        for (const struct pattern *pattern = rule->patterns;
             pattern < rule->patterns + rule->pattern_count; pattern++) {
            struct destination destination = {
                .has_address = pattern->type == PATTERN_BLOCK,
                .is_unix = pattern->type == PATTERN_UNIX,
                .is_absolute = true,
                .port = pattern->port,
                .address = pattern->block,
            };
            span_copy(span_of(pattern->glob ? pattern->glob : ""), destination.name,
                      sizeof destination.name);
            try_sample(destination, &program);
        }
        glob += strlen(glob) + (*glob != '\0');
    } while (*glob);
}

static void begin_note(const struct source *source, enum policy_key key)
{
    enum call_kind kind = (enum call_kind)__builtin_ctz(source->calls);
    printf("note: %s%s%s ", origin_words(&source->origin, key, kind).string,
           source->origin.rule ? ": " : "", source->origin.rule ? policy_keys[key].name : "");
}

static void remark_on_errors(const struct source *source)
{
    static const int of_live_connections[] = {ECONNRESET, EPIPE, ECONNABORTED, ENOTCONN, 0};
    static const int of_no_failure[] = {EINTR, EINPROGRESS, EALREADY, EISCONN, 0};
    const struct error_set *added = &source->layer->values.on.added;
    bool is_any = error_set_has(added, ERROR_HIGHEST);
    for (int error = ERROR_LOWEST; !is_any && error <= ERROR_HIGHEST; error++) {
        const char *why_not = NULL;
        if (error_is_among(error, of_live_connections))
            why_not =
                "a connection that was established and then died is never restored;\n      for a "
                "server that accepts before it is ready, see ready=";
        else if (error_is_among(error, of_no_failure))
            why_not = "that is no failure, and is never retried";
        else if (error < 0 && !(source->calls_reached & call_kind_bit(CALL_GETADDRINFO)))
            why_not = "this covers no lookup; a lookup has a name, but no port or address";
        if (!why_not || !error_set_has(added, error))
            continue;
        begin_note(source, KEY_ON);
        printf("lists %s in vain:\n      %s\n", error_name(error), why_not);
    }
}

static void remark_on_source(const struct source *source)
{
    /* A glob with brackets does not match itself. */
    if (!source->calls_reached)
        return;
    for (enum policy_key key = 0; key < POLICY_KEY_COUNT; key++) {
        const struct verdict_on_key *futile = &source->futile[key];
        if (!layer_sets(source->layer, key) || source->effective >> key & 1)
            continue;
        begin_note(source, key);
        if (futile->why_not)
            printf("has no effect:\n      %s (see %s)\n", futile->why_not,
                   origin_words(&futile->origin, futile->culprit, futile->kind).string);
        else
            puts("has no effect:\n      it is for connects, and this covers none");
    }
    if (layer_sets(source->layer, KEY_ON))
        remark_on_errors(source);
}

static void remark_on_shape(const struct rules *rules, const struct rule *rule)
{
    bool names_only_paths = rule->pattern_count > 0;
    for (size_t i = 0; i < rule->pattern_count; i++)
        names_only_paths &= rule->patterns[i].type == PATTERN_UNIX;
    if (rule->may_be_two)
        printf(
            "note: %s is read as one rule:\n      if it is two, put ; between them: YAML's > joins "
            "lines\n",
            rule_place(rules, rule).string);
    if (!rule->is_fault && !rule->layer.given && !names_only_paths)
        printf("note: %s sets no key:\n      if it was cut at a space, put quotes around the whole "
               "assignment\n",
               rule_place(rules, rule).string);
}

static void remark_on_comment(const char *option, struct span rules)
{
    const char *comment = rules.length > 0 ? memmem(rules.start, rules.length, " #", 2) : NULL;
    if (comment && !span_has(rules, '\n') &&
        span_has(span_from(rules, (size_t)(comment - rules.start)), '='))
        printf("note: %s has key=value words after a #:\n      all that follows # is a comment\n",
               settings_variable(option));
}

void remark_on_settings(void)
{
    const struct environment *environment = &settings.environment;
    remark_on_comment("rules", environment->options.rules);
    remark_on_comment("chaos", environment->options.chaos);
    struct environment defaults;
    environment_init(&defaults);
    if (environment->options.reload_ns != defaults.options.reload_ns &&
        environment->options.config.length == 0)
        printf("note: %s has no effect:\n      there is no %s\n", settings_variable("reload"),
               settings_variable("config"));

    add_source((struct origin){.type = ORIGIN_GENERAL_VARIABLE}, &environment->general,
               call_kind_bit(RETRIED_KIND_COUNT) - 1);
    for (enum call_kind kind = 0; kind < RETRIED_KIND_COUNT; kind++)
        add_source((struct origin){.type = ORIGIN_CALL_VARIABLE}, &environment->per_call[kind],
                   call_kind_bit(kind));
    struct rule_cursor cursor = {0};
    for (const struct rule *rule; (rule = next_rule(&settings, &cursor));) {
        const struct rules *rules = &settings.rules[cursor.source];
        remark_on_shape(rules, rule);
        if (!rule->is_fault)
            add_source((struct origin){ORIGIN_RULE, rules, rule}, &rule->layer, rule->calls);
    }
    if (source_count > MOST_RULES_COMPARED) {
        puts("note: there are too many rules to look for some that have no effect");
        return;
    }
    try_sample((struct destination){0}, &(struct program){0});
    for (size_t i = 0; i < source_count; i++)
        if (sources[i].origin.rule)
            try_samples_of(sources[i].origin.rule);
    for (size_t i = 0; i < source_count; i++)
        remark_on_source(&sources[i]);
}
