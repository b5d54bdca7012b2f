#include "cli/common/policy_view.h"

#include "shim/core/settings.h"

#include <stdio.h>
#include <string.h>

enum {
    VALUE_WIDTH = 13,
    LIST_WIDTH = 60
};

struct words rule_place(const struct rules *rules, const struct rule *rule)
{
    struct words words;
    struct text text = text_in(words.string, sizeof words.string);
    text_add_printable(&text, span_of(rules->source));
    text_printf(&text, rules == &settings.rules[RULES_FILE] ? ":%u" : ", rule %u", rule->place);
    return words;
}

struct words origin_words(const struct origin *origin, enum policy_key key, enum call_kind kind)
{
    struct words words;
    struct text text = text_in(words.string, sizeof words.string);
    if (origin->type == ORIGIN_RULE)
        return rule_place(origin->rules, origin->rule);
    if (origin->type == ORIGIN_DEFAULT)
        text_add(&text, "default");
    else if (origin->type == ORIGIN_DERIVED)
        text_printf(&text, "default, given %s",
                    key == KEY_DEADLINE          ? "attempts"
                    : key == KEY_MAX_DELAY       ? "delay"
                    : key == KEY_ATTEMPT_TIMEOUT ? "resolve"
                                                 : "backoff and delay");
    else if (origin->type == ORIGIN_STARTUP)
        text_add(&text, "startup, until the first success");
    else if (origin->type == ORIGIN_LOOPBACK)
        text_add(&text, "default on this host");
    else if (origin->type == ORIGIN_SEND_CAP)
        text_add(&text, "the cap on a send, which a deadline for sends alone lifts");
    else
        environment_format_variable(&text, &settings.environment, &policy_keys[key],
                                    origin->type == ORIGIN_CALL_VARIABLE ? call_kind_name(kind)
                                                                         : NULL);
    return words;
}

static struct words value_of(const struct key *key, const void *record)
{
    struct words value;
    struct text text = text_in(value.string, sizeof value.string);
    value_format(&text, key, record);
    return value;
}

/* A resolved `on` is a whole set rather than an edit, and reads better without the signs. */
static struct words policy_value(const struct policy *policy, enum policy_key key)
{
    struct words value = value_of(&policy_keys[key], policy);
    char *end = value.string;
    for (const char *at = value.string; *at; at++)
        if (*at != '+')
            *end++ = *at;
    *end = '\0';
    return value;
}

/* A long list goes on over several lines, broken after commas. Returns the last line's text. */
static const char *print_all_but_last_line(const char *list)
{
    for (const char *comma; strlen(list) > LIST_WIDTH && (comma = memrchr(list, ',', LIST_WIDTH));
         list = comma + 1)
        printf("%.*s\n  %-16s ", (int)(comma + 1 - list), list, "");
    return list;
}

void print_values(const struct policy *policy, const struct origin *origins, enum call_kind kind,
                  bool in_full)
{
    for (enum policy_key key = 0; key < POLICY_KEY_COUNT; key++) {
        if (!in_full && origins[key].type == ORIGIN_DEFAULT)
            continue;
        struct words value = policy_value(policy, key);
        printf("  %-16s ", policy_keys[key].name);
        printf("%-*s  ", VALUE_WIDTH, print_all_but_last_line(value.string));
        puts(origin_words(&origins[key], key, kind).string);
    }
}

static void print_pattern(const struct pattern *pattern)
{
    struct words host = printable(pattern->glob ? pattern->glob : "*");
    if (pattern->type == PATTERN_BLOCK) {
        bool is_ipv4 = address_is_ipv4(&pattern->block);
        struct text text = text_in(host.string, sizeof host.string);
        text_add(&text, is_ipv4 ? "" : "[");
        address_format(&text, &pattern->block);
        text_add(&text, is_ipv4 ? "" : "]");
        if (pattern->prefix_bits < 128)
            text_printf(&text, "/%d", pattern->prefix_bits - (is_ipv4 ? 96 : 0));
    }
    printf("%s%s", pattern->type == PATTERN_UNIX ? "unix:" : "", host.string);
    if (pattern->port)
        printf(":%u", pattern->port);
}

void print_selectors(const struct rule *rule)
{
    for (const struct pattern *at = rule->patterns; at < rule->patterns + rule->pattern_count;
         at++) {
        bool goes_on = at > rule->patterns && at[-1].is_local == at->is_local;
        fputs(goes_on ? "," : at->is_local ? " listen=" : " to=", stdout);
        print_pattern(at);
    }
    const char *before = " call=";
    for (enum call_kind kind = 0; rule->names_calls && kind < CALL_KIND_COUNT; kind++)
        if (rule->calls & call_kind_bit(kind)) {
            printf("%s%s", before, call_kind_name(kind));
            before = ",";
        }
    for (const char *glob = rule->programs; glob && *glob; glob += strlen(glob) + 1)
        printf("%s%s", glob == rule->programs ? " program=" : ",", PRINTABLE(glob));
}

void print_rule_keys(const struct rule *rule)
{
    struct fault_spec defaults;
    fault_spec_init(&defaults);
    for (const struct key *key = fault_keys; rule->is_fault && key < fault_keys + FAULT_KEY_COUNT;
         key++)
        if (strcmp(value_of(key, &rule->fault).string, value_of(key, &defaults).string) != 0)
            printf(" %s=%s", key->name, value_of(key, &rule->fault).string);
    for (enum policy_key key = 0; !rule->is_fault && key < POLICY_KEY_COUNT; key++)
        if (layer_sets(&rule->layer, key))
            printf(" %s=%s", policy_keys[key].name,
                   value_of(&policy_keys[key], &rule->layer.values).string);
}
