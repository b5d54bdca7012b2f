#include "policy/config/environment.h"

#include <string.h>

enum {
    GENERAL_LAYER = RETRIED_KIND_COUNT,
    OPTIONS_LAYER,
    REMARK_SIZE = 512
};

enum spelling {
    SPELLING_NONE,
    SPELLING_GENERIC,
    SPELLING_OWN,
    SPELLING_FLAG
};

struct variable {
    enum spelling spelling;
    struct span name;      /* all of it */
    struct span key_name;  /* without the prefix and the call */
    struct span value;     /* without quotes and comment */
    int layer;             /* a call, GENERAL_LAYER or OPTIONS_LAYER */
    const struct key *key; /* NULL unless the name is exactly a setting's */
};

static const struct options default_options = {
    .reload_ns = 500 * MILLISECOND,
    .seed = UNLIMITED,
    .log_level = LOG_LEVEL_WARN,
};

void environment_init(struct environment *environment)
{
    *environment = (struct environment){.options = default_options};
}

static struct span name_of(const char *assignment)
{
    return span_trim((struct span){assignment, strcspn(assignment, "=")});
}

struct span variable_setting_name(const char *assignment)
{
    struct span name = name_of(assignment);
    bool is_ours = span_take_prefix(&name, GENERIC_PREFIX) || span_take_prefix(&name, OWN_PREFIX);
    return is_ours ? name : span_of("");
}

bool variable_has_our_prefix(const char *assignment)
{
    return ascii_upper(assignment[0]) == 'R' && variable_setting_name(assignment).length > 0;
}

/*
 * docker's --env-file and systemd's EnvironmentFile= leave a trailing comment in the value, and the
 * former leaves quotes too. Rules have comments of their own, which end with their line.
 */
static struct span bare_value(struct span raw, const struct key *key)
{
    struct span value = span_trim(raw);
    bool is_quoted = value.length > 0 && ascii_is_quote(value.start[0]);
    if (!is_quoted && key && key->type == VALUE_TEXT)
        return value;
    bool may_hold_hash = key && key->type >= VALUE_PATH;
    for (size_t i = 0; i < raw.length; i++) {
        if (raw.start[i] != '#')
            continue;
        struct span before = span_trim((struct span){raw.start, i});
        bool follows_space = i > 0 && ascii_is_space(raw.start[i - 1]);
        bool follows_quote = before.length > 1 && before.start[before.length - 1] == value.start[0];
        if (is_quoted ? follows_quote : follows_space || !may_hold_hash)
            return span_unquote(before);
    }
    return span_unquote(value);
}

static struct variable variable_from(const char *assignment)
{
    struct variable variable = {.layer = GENERAL_LAYER};
    const char *equals = variable_has_our_prefix(assignment) ? strchr(assignment, '=') : NULL;
    if (!equals)
        return variable;
    variable.name = variable.key_name = name_of(assignment);
    if (span_take_prefix(&variable.key_name, FLAG_PREFIX))
        variable.spelling = SPELLING_FLAG;
    else if (span_take_prefix(&variable.key_name, OWN_PREFIX))
        variable.spelling = SPELLING_OWN;
    else if (span_take_prefix(&variable.key_name, GENERIC_PREFIX))
        variable.spelling = SPELLING_GENERIC;

    struct span rest = variable.key_name;
    struct span first;
    bool call_is_misnamed = false;
    span_next(&rest, '_', &first);
    for (enum call_kind kind = 0; rest.start && kind < RETRIED_KIND_COUNT; kind++) {
        const char *call = call_kind_name(kind);
        if (is_misspelling(first, call) || (kind == CALL_GETADDRINFO && span_is(first, "dns"))) {
            variable.layer = (int)kind;
            variable.key_name = rest;
            call_is_misnamed = !span_is(first, call);
        }
    }
    if (!call_is_misnamed)
        variable.key = key_find(policy_keys, POLICY_KEY_COUNT, variable.key_name);
    if (!variable.key && variable.layer == GENERAL_LAYER) {
        variable.key = key_find(option_keys, OPTION_KEY_COUNT, variable.key_name);
        variable.layer = variable.key ? OPTIONS_LAYER : GENERAL_LAYER;
    }
    variable.value = bare_value(span_of(equals + 1), variable.key);
    return variable;
}

static unsigned key_bit(const struct key *key, int layer)
{
    return 1U << (key - (layer == OPTIONS_LAYER ? option_keys : policy_keys));
}

static bool is_flagged(const struct environment *environment, const struct key *key, int layer)
{
    return environment->flagged[layer] & key_bit(key, layer);
}

static void format_name(struct text *text, const struct environment *environment,
                        const struct key *key, const char *call)
{
    key_format_name(text, environment->uses_own_prefix ? OWN_PREFIX : GENERIC_PREFIX, key, call);
}

void environment_format_variable(struct text *text, const struct environment *environment,
                                 const struct key *key, const char *call)
{
    bool is_option = option_named(key->name) == key;
    int layer = is_option ? OPTIONS_LAYER : GENERAL_LAYER;
    for (enum call_kind kind = 0; call && kind < RETRIED_KIND_COUNT; kind++)
        layer = span_is(span_of(call), call_kind_name(kind)) ? (int)kind : layer;
    /* The command passes any path on as a flag, to make it absolute. */
    bool is_path = key->type == VALUE_PATH || key->type == VALUE_LOG || key->type == VALUE_REPORT;
    if (is_flagged(environment, key, layer) && !is_path) {
        text_add(text, "--");
        key_format_flag(text, key, call);
    } else
        format_name(text, environment, key, call);
}

/* An empty value brings the default back. False if the value is bad. */
static bool take_value(struct environment *environment, const struct variable *variable)
{
    const struct key *key = variable->key;
    unsigned bit = key_bit(key, variable->layer);
    bool is_empty = variable->value.length == 0;
    if (variable->layer != OPTIONS_LAYER) {
        struct policy_layer *layer = variable->layer == GENERAL_LAYER
                                         ? &environment->general
                                         : &environment->per_call[variable->layer];
        if (!is_empty && !value_parse(key, variable->value, &layer->values))
            return false;
        layer->given = is_empty ? layer->given & ~bit : layer->given | bit;
    } else if (is_empty)
        value_copy(key, &default_options, &environment->options);
    else if (!value_parse(key, variable->value, &environment->options))
        return false;
    unsigned *flagged = &environment->flagged[variable->layer];
    *flagged = variable->spelling == SPELLING_FLAG && !is_empty ? *flagged | bit : *flagged & ~bit;
    return true;
}

static void put(const struct remarks *remarks, enum remark kind, const char *line)
{
    if (remarks->of[kind].put)
        remarks->of[kind].put(remarks->of[kind].context, line);
}

static bool suggest_name(const struct variable *variable, struct text *line)
{
    const struct key *key = guess_key(policy_keys, POLICY_KEY_COUNT, variable->key_name);
    const char *call = key && variable->layer < GENERAL_LAYER
                           ? call_kind_name((enum call_kind)variable->layer)
                           : NULL;
    if (!key)
        key = guess_key(option_keys, OPTION_KEY_COUNT, variable->key_name);
    if (!key)
        return false;
    text_add(line, " is not a setting; did you mean ");
    key_format_name(line, variable->spelling == SPELLING_OWN ? OWN_PREFIX : GENERIC_PREFIX, key,
                    call);
    text_add(line, "? It takes ");
    value_describe(line, key);
    return true;
}

static void take_variable(struct environment *environment, const struct variable *variable,
                          const struct remarks *remarks)
{
    bool is_generic = variable->spelling == SPELLING_GENERIC;
    bool is_disable = variable->key && span_is(variable->key_name, "disable");
    bool is_left = is_generic && environment->uses_own_prefix && !is_disable;
    /* Either spelling switches the library off, whatever the other says. */
    if (is_disable && environment->options.disable &&
        !is_flagged(environment, variable->key, OPTIONS_LAYER))
        return;
    if (variable->key && !is_left && take_value(environment, variable))
        return;
    if (variable->value.length == 0)
        return;

    char buffer[REMARK_SIZE];
    struct text line = text_in(buffer, sizeof buffer);
    enum remark kind = REMARK_FOREIGN;
    text_add_printable(&line, variable->name);
    if (is_left)
        text_add(&line, " is left to the program, since a " OWN_PREFIX "* setting is given");
    else if (variable->key) {
        kind = is_generic ? REMARK_DOUBTFUL_VALUE : REMARK_REFUSED;
        text_add(&line, ": ");
        value_explain_refusal(&line, variable->key, variable->value);
    } else if (suggest_name(variable, &line))
        kind = is_generic ? REMARK_DOUBTFUL_NAME : REMARK_REFUSED;
    else if (is_generic)
        text_add(&line, " is not a retryshim setting; it may be the program's own");
    else
        text_add(&line, " is not a retryshim setting");
    if (is_generic && kind != REMARK_FOREIGN)
        text_add(&line, " (if it is the program's own, spell ours " OWN_PREFIX "*)");
    put(remarks, kind, buffer);
}

static bool is_overridden(const char *assignment, char *const *variables)
{
    for (; *variables; variables++)
        if (strncmp(*variables, OVERRIDDEN_PREFIX, strlen(OVERRIDDEN_PREFIX)) == 0 &&
            strcmp(*variables + strlen(OVERRIDDEN_PREFIX), assignment) == 0)
            return true;
    return false;
}

/* systemd makes two variables of an unquoted Environment=RETRY_RULES=to=db deadline=2m. */
static void look_for_cut_words(const struct environment *environment, bool is_fault,
                               char *const *variables, const struct remarks *remarks)
{
    struct span rules = is_fault ? environment->options.chaos : environment->options.rules;
    if (rules.length == 0 || span_has(rules, ' '))
        return;
    for (; *variables; variables++) {
        struct span name = name_of(*variables);
        const struct key *key = is_fault ? key_find(fault_keys, FAULT_KEY_COUNT, name)
                                         : key_find(policy_keys, POLICY_KEY_COUNT, name);
        bool is_word = key ? memcmp(name.start, key->name, name.length) == 0
                           : strncmp(*variables, "to=", 3) == 0;
        if (!is_word)
            continue;
        char buffer[REMARK_SIZE];
        struct text line = text_in(buffer, sizeof buffer);
        format_name(&line, environment, option_named(is_fault ? "chaos" : "rules"), NULL);
        text_add(&line, " seems cut at a space, since there is a variable ");
        text_add_excerpt(&line, name);
        text_add(&line, "; put quotes around the whole assignment");
        put(remarks, REMARK_DOUBTFUL_VALUE, buffer);
        return;
    }
}

void environment_read(struct environment *environment, char *const *variables,
                      const struct remarks *remarks)
{
    environment_init(environment);
    if (!variables)
        return;
    for (char *const *at = variables; *at; at++) {
        struct variable variable = variable_from(*at);
        if (variable.key && variable.spelling == SPELLING_OWN && variable.value.length > 0)
            environment->uses_own_prefix = true;
        if (variable.key && variable.spelling == SPELLING_FLAG)
            take_variable(environment, &variable, remarks);
    }
    for (char *const *at = variables; *at; at++) {
        struct variable variable = variable_from(*at);
        bool is_users = variable.spelling == SPELLING_GENERIC ||
                        (variable.spelling == SPELLING_OWN &&
                         (variable.value.length > 0 || environment->uses_own_prefix));
        if (is_users && !is_overridden(*at, variables))
            take_variable(environment, &variable, remarks);
    }
    look_for_cut_words(environment, false, variables, remarks);
    look_for_cut_words(environment, true, variables, remarks);
}
