#include "policy/config/rule_parser.h"

#include "policy/base/url.h"
#include "policy/config/keys.h"
#include "policy/config/rule_text.h"

#include <string.h>

enum {
    MAX_COMPLAINTS = 10,
    SOURCE_LENGTH_SHOWN = 160
};

struct parser {
    const struct rule_input *input;
    struct line_sink complaints;
    unsigned complaint_count;
    unsigned place;
    struct pattern *free_patterns;
    char *free_strings;
    struct text complaint;
};

struct capacity {
    size_t rules;
    size_t patterns;
    size_t string_bytes;
};

/* Every rule holds a "=", and every pattern follows a "=" or a ",". */
static struct capacity capacity_for(struct span text)
{
    size_t equals = 0;
    size_t commas = 0;
    if (text.length > MAX_RULE_TEXT_BYTES)
        text.length = 0;
    for (size_t i = 0; i < text.length; i++) {
        equals += text.start[i] == '=';
        commas += text.start[i] == ',';
    }
    size_t rules = equals < MAX_RULES ? equals : MAX_RULES;
    return (struct capacity){rules + 1, equals + commas, text.length + 1};
}

size_t rules_memory_needed(struct span text)
{
    struct capacity capacity = capacity_for(text);
    return capacity.rules * sizeof(struct rule) + capacity.patterns * sizeof(struct pattern) +
           capacity.string_bytes;
}

/* A long path loses its head, so that the cause still fits in the message. */
static void add_source(struct text *text, struct span source)
{
    if (source.length > SOURCE_LENGTH_SHOWN) {
        text_add(text, "...");
        source = span_from(source, source.length - SOURCE_LENGTH_SHOWN);
    }
    text_add_printable(text, source);
}

static struct text *begin_complaint(struct parser *parser)
{
    struct text *text = &parser->complaint;
    *text = text_in(text->string, text->capacity);
    add_source(text, span_of(parser->input->source));
    if (parser->place > 0)
        text_printf(text, parser->input->syntax == SYNTAX_FILE ? ":%u" : ", rule %u",
                    parser->place);
    text_add(text, ": ");
    return text;
}

/* Always false, so that a parsing step can end with it. */
static bool end_complaint(struct parser *parser, const char *ending)
{
    text_add(&parser->complaint, ending);
    /* Some other file, named by mistake, must not flood the log with a line for each of its own. */
    if (parser->complaint_count == MAX_COMPLAINTS)
        text_add(begin_complaint(parser), "this and any later mistakes are not listed");
    if (parser->complaint_count++ <= MAX_COMPLAINTS)
        parser->complaints.put(parser->complaints.context, parser->complaint.string);
    return false;
}

static bool complain(struct parser *parser, const char *message)
{
    begin_complaint(parser);
    return end_complaint(parser, message);
}

static bool complain_about(struct parser *parser, const char *before, struct span excerpt,
                           const char *after)
{
    struct text *text = begin_complaint(parser);
    text_add(text, before);
    text_add_excerpt(text, excerpt);
    return end_complaint(parser, after);
}

static char *keep_string(struct parser *parser, struct span span)
{
    char *string = parser->free_strings;
    span_copy(span, string, span.length + 1);
    parser->free_strings += span.length + 1;
    return string;
}

/* A server writes 0.0.0.0 or [::] for every address, and no connection has either as its own. */
static bool make_local(struct pattern *pattern)
{
    pattern->is_local = true;
    if (pattern->type == PATTERN_BLOCK && pattern->prefix_bits == 128 &&
        address_is_unspecified(&pattern->block))
        pattern->type = PATTERN_ANY_HOST;
    return pattern->type != PATTERN_NAME || ascii_is_digit(pattern->glob[0]);
}

/* A second `to` or `listen` adds to the first: the rule's patterns lie side by side. */
static bool parse_patterns(struct parser *parser, struct span list, bool is_local,
                           struct rule *rule)
{
    for (struct span item; span_next(&list, ',', &item); rule->pattern_count++) {
        struct pattern *pattern = parser->free_patterns++;
        bool is_valid = pattern_parse(keep_string(parser, item), item.length, pattern);
        if (is_local && !(is_valid && make_local(pattern)))
            return complain_about(parser, "listen: ", item,
                                  " is not valid: expected :PORT, an address or a block with an "
                                  "optional :PORT, or unix:PATH");
        /* A URL's password stays out of the log. */
        if (!is_valid)
            return complain_about(
                parser, "to: ", span_has(item, '@') ? url_split(item).host_port : item,
                " is not valid: expected a name, a glob, an address or a block, "
                "each with an optional :PORT, or :PORT alone, a URL or unix:PATH");
    }
    return true;
}

static bool parse_call(struct span name, struct rule *rule)
{
    for (enum call_kind kind = 0; kind < (rule->is_fault ? CALL_KIND_COUNT : RETRIED_KIND_COUNT);
         kind++)
        if (span_is(name, call_kind_name(kind))) {
            rule->calls |= call_kind_bit(kind);
            return true;
        }
    return false;
}

static bool parse_calls(struct parser *parser, struct span list, struct rule *rule)
{
    rule->names_calls = true;
    for (struct span item; span_next(&list, ',', &item);)
        if (!parse_call(item, rule))
            return complain_about(parser, "call: ", item,
                                  rule->is_fault
                                      ? " is not valid: expected connect, getaddrinfo, send or recv"
                                      : " is not valid: expected connect, getaddrinfo or send");
    return true;
}

static bool complain_of_repeat(struct parser *parser, const char *key)
{
    text_add(begin_complaint(parser), key);
    return end_complaint(parser, " is given twice; separate several with commas");
}

static bool parse_programs(struct parser *parser, struct span list, struct rule *rule)
{
    if (rule->programs)
        return complain_of_repeat(parser, "program");
    rule->programs = parser->free_strings;
    for (struct span item; span_next(&list, ',', &item); keep_string(parser, item))
        if (item.length == 0 || item.length >= NAME_SIZE || span_has(item, '/') ||
            span_has(item, '='))
            return complain_about(parser, "program: ", item,
                                  " is not valid: expected a base name or a glob, without a path");
    keep_string(parser, span_of(""));
    return true;
}

static bool complain_of_unknown_key(struct parser *parser, struct span name, bool in_fault)
{
    const struct key *table = in_fault ? fault_keys : policy_keys;
    size_t count = in_fault ? FAULT_KEY_COUNT : POLICY_KEY_COUNT;
    const struct key *meant = guess_key(table, count, name);
    struct text *text = begin_complaint(parser);
    text_add_excerpt(text, name);
    text_printf(text, " is not a key of a %s rule", in_fault ? "chaos" : "retry");
    if (meant) {
        text_printf(text, "; did you mean %s?", meant->name);
        return end_complaint(parser, "");
    }
    text_printf(text, "; those are to, %scall, program", in_fault ? "listen, " : "");
    for (size_t i = 0; i < count; i++)
        text_printf(text, ", %s", table[i].name);
    return end_complaint(parser, "");
}

/* A second list would silently undo the first. */
static bool repeats_list(const struct key *key, const struct rule *rule)
{
    return (key->type == VALUE_FAILURES && rule->fault.failures.count > 0) ||
           (key->type == VALUE_ERRORS && layer_sets(&rule->layer, KEY_ON));
}

static bool parse_setting(struct parser *parser, struct span name, struct span value,
                          struct rule *rule)
{
    const struct key *key = rule->is_fault ? key_find(fault_keys, FAULT_KEY_COUNT, name)
                                           : key_find(policy_keys, POLICY_KEY_COUNT, name);
    if (!key)
        return complain_of_unknown_key(parser, name, rule->is_fault);
    if (repeats_list(key, rule))
        return complain_of_repeat(parser, key->name);
    if (value_parse(key, value, rule->is_fault ? (void *)&rule->fault : &rule->layer.values)) {
        if (!rule->is_fault)
            rule->layer.given |= 1U << (key - policy_keys);
        return true;
    }
    text_printf(begin_complaint(parser), "%s: ", key->name);
    value_explain_refusal(&parser->complaint, key, value);
    end_complaint(parser, "");
    return !rule->is_fault;
}

static bool parse_word(struct parser *parser, struct span *rest, struct rule *rule)
{
    struct span word = *rest;
    struct span name = rule_take_name(rest);
    struct span value;
    if (name.length == 0 || !rule_take_value(rest, &value))
        return complain_about(parser, "expected key=value at ", word,
                              rule_has_quote(word) ? "; quotes go around a whole value" : "");
    if (span_is(name, "to"))
        return parse_patterns(parser, value, false, rule);
    if (span_is(name, "listen") && rule->is_fault)
        return parse_patterns(parser, value, true, rule);
    if (span_is(name, "call"))
        return parse_calls(parser, value, rule);
    if (span_is(name, "program"))
        return parse_programs(parser, value, rule);
    return parse_setting(parser, name, value, rule);
}

/* A variable needs no keyword, but may have its own, as a line pasted from a file does. */
static bool parse_keyword(struct parser *parser, struct span *text, struct rule *rule)
{
    enum rule_syntax syntax = parser->input->syntax;
    struct span rest = *text;
    struct span keyword = rule_take_name(&rest);
    rule->is_fault = syntax == SYNTAX_FILE ? span_is(keyword, "chaos") : syntax == SYNTAX_CHAOS;
    if (span_is(keyword, rule->is_fault ? "chaos" : "retry"))
        *text = rest;
    else if (syntax == SYNTAX_FILE)
        return complain_about(parser, "a rule starts with retry or chaos, not ", keyword, "");
    return text->length > 0 || complain(parser, "the rule is empty: expected key=value words");
}

static bool finish_fault(struct parser *parser, struct rule *rule)
{
    rule->fault.calls_are_named = rule->names_calls;
    const char *flaw = fault_spec_flaw(&rule->fault, rule->calls);
    return !flaw || complain(parser, flaw);
}

static bool check_patterns_suit_calls(struct parser *parser, const struct rule *rule)
{
    bool suits = rule->calls != call_kind_bit(CALL_GETADDRINFO) || rule->pattern_count == 0;
    for (size_t i = 0; i < rule->pattern_count; i++)
        suits |= pattern_can_match_lookup(&rule->patterns[i]);
    return suits || complain(parser, "a rule for lookups alone needs a name or a glob in to=");
}

static bool parse_rule(struct parser *parser, struct span text, struct rule *rule)
{
    memset(rule, 0, sizeof *rule);
    rule->place = parser->place;
    rule->search_list = parser->input->search_list;
    rule->patterns = parser->free_patterns;
    if (!parse_keyword(parser, &text, rule))
        return false;
    rule->text_hash = hash_span(text);
    if (rule->is_fault)
        fault_spec_init(&rule->fault);
    while (text.length > 0)
        if (!parse_word(parser, &text, rule))
            return false;
    if (!rule->names_calls)
        rule->calls = rule->is_fault ? fault_spec_natural_calls(&rule->fault)
                                     : call_kind_bit(RETRIED_KIND_COUNT) - 1;
    return (!rule->is_fault || finish_fault(parser, rule)) &&
           check_patterns_suit_calls(parser, rule);
}

static void parse_all(struct parser *parser, struct span rest, struct rules *rules)
{
    unsigned seen = 0;
    span_take_prefix(&rest, "\xef\xbb\xbf");
    bool is_file = parser->input->syntax == SYNTAX_FILE;
    for (unsigned next_line = 1; rest.length > 0;) {
        unsigned line = next_line;
        for (struct span text = rule_text_next(&rest, &next_line); text.length > 0;) {
            struct unfolded first = rule_text_unfold(&text, !is_file);
            parser->place = is_file ? line : seen + 1;
            if (++seen > MAX_RULES) {
                complain(parser, "there are more than 10000 rules");
                return;
            }
            if (parse_rule(parser, first.text, &rules->each[rules->count]))
                rules->each[rules->count++].may_be_two = first.may_be_two;
        }
    }
}

bool rules_parse(const struct rule_input *input, void *memory, struct rules *rules,
                 struct line_sink complaints)
{
    char complaint[COMPLAINT_SIZE];
    struct capacity capacity = capacity_for(input->text);
    *rules = (struct rules){.source = input->source, .each = memory};
    struct parser parser = {
        .input = input,
        .complaints = complaints,
        .free_patterns = (struct pattern *)(rules->each + capacity.rules),
        .complaint = text_in(complaint, sizeof complaint),
    };
    parser.free_strings = (char *)(parser.free_patterns + capacity.patterns);
    if (input->text.length > MAX_RULE_TEXT_BYTES)
        return complain(&parser, "the rules take more than 4 MiB");
    if (span_has(input->text, '\0'))
        return complain(&parser, "this holds NUL bytes; save it as UTF-8 text, not UTF-16");
    parse_all(&parser, input->text, rules);
    return parser.complaint_count == 0;
}
