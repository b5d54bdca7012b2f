#include "policy/config/environment.h"

#include "policy/config/keys.h"

#include <string.h>

/* A variable's name, split after RETRY_. */
struct variable_name {
    const char *call; /* NULL for a general variable */
    struct policy_layer *layer;
    struct span key;
    bool call_is_misnamed;
};

void environment_init(struct environment *environment)
{
    *environment = (struct environment){
        .options = {.reload_ns = 500 * MILLISECOND, .seed = UNLIMITED, .log_level = LOG_LEVEL_WARN},
    };
}

static struct variable_name split_name(struct environment *environment, struct span name)
{
    struct span key = name;
    struct span first;
    span_next(&key, '_', &first);
    for (enum call_kind kind = 0; key.start && kind < RETRIED_KIND_COUNT; kind++) {
        const char *call = call_kind_name(kind);
        if (is_misspelling(first, call) || (kind == CALL_GETADDRINFO && span_is(first, "dns")))
            return (struct variable_name){call, &environment->per_call[kind], key,
                                          !span_is(first, call)};
    }
    return (struct variable_name){NULL, &environment->general, name, false};
}

static bool suggest_name(const struct variable_name *name, struct text *complaint)
{
    const struct key *key = guess_key(policy_keys, POLICY_KEY_COUNT, name->key);
    const char *call = key ? name->call : NULL;
    if (!key)
        key = guess_key(option_keys, OPTION_KEY_COUNT, name->key);
    if (!key)
        return false;
    text_add(complaint, " is not a setting; did you mean ");
    key_format_variable(complaint, key, call);
    text_add(complaint, "? It takes ");
    value_describe(complaint, key);
    return true;
}

static enum variable_status take_value(const struct key *key, struct span value, void *record,
                                       struct text *complaint)
{
    if (value_parse(key, value, record))
        return VARIABLE_TAKEN;
    text_add(complaint, ": ");
    value_explain_refusal(complaint, key, value);
    return VARIABLE_REFUSED;
}

static enum variable_status take_named(struct environment *environment, struct variable_name name,
                                       struct span value, struct text *complaint)
{
    const struct key *key = key_find(policy_keys, POLICY_KEY_COUNT, name.key);
    if (key && !name.call_is_misnamed) {
        enum variable_status status = take_value(key, value, &name.layer->values, complaint);
        if (status == VARIABLE_TAKEN)
            name.layer->given |= 1U << (key - policy_keys);
        return status;
    }
    key = key_find(option_keys, OPTION_KEY_COUNT, name.key);
    if (key && !name.call)
        return take_value(key, value, &environment->options, complaint);
    return suggest_name(&name, complaint) ? VARIABLE_REFUSED : VARIABLE_FOREIGN;
}

enum variable_status environment_take(struct environment *environment, const char *assignment,
                                      struct text *complaint)
{
    struct span name = {assignment, strcspn(assignment, "=")};
    if (!assignment[name.length])
        return VARIABLE_TAKEN;
    struct span whole_name = span_trim(name);
    struct span value = span_unquote(span_of(assignment + name.length + 1));
    name = whole_name;
    if (!span_take_prefix(&name, "RETRY_") || value.length == 0)
        return VARIABLE_TAKEN;
    text_add_printable(complaint, whole_name);
    return take_named(environment, split_name(environment, name), value, complaint);
}
