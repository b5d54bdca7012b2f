#include "policy/config/rule_text.h"

#include "policy/config/keys.h"

#include <string.h>

static bool is_line_end(char character)
{
    return character == '\n' || character == '\r';
}

static size_t rule_length(struct span text)
{
    char open_quote = '\0';
    size_t length = 0;
    for (; length < text.length && !is_line_end(text.start[length]); length++) {
        char character = text.start[length];
        if (open_quote)
            open_quote = (char)(character == open_quote ? '\0' : open_quote);
        else if (ascii_is_quote(character))
            open_quote = character;
        else if (character == ';' || character == '#')
            break;
    }
    return length;
}

struct span rule_text_next(struct span *rest, unsigned *line)
{
    struct span rule = {rest->start, rule_length(*rest)};
    *rest = span_from(*rest, rule.length);
    if (span_take_prefix(rest, ";"))
        return span_trim(rule);
    while (rest->length > 0 && !is_line_end(rest->start[0]))
        *rest = span_from(*rest, 1);
    span_take_prefix(rest, "\r");
    span_take_prefix(rest, "\n");
    ++*line;
    return span_trim(rule);
}

struct span rule_take_name(struct span *rest)
{
    struct span name = {rest->start, 0};
    while (name.length < rest->length && rest->start[name.length] != '=' &&
           !ascii_is_space(rest->start[name.length]))
        name.length++;
    *rest = span_trim(span_from(*rest, name.length));
    return name;
}

/* As in on=ECONNREFUSED ETIMEDOUT. No key has the name of an error. */
static bool starts_with_error(struct span text)
{
    struct error_edit edit;
    struct span name = rule_take_name(&text);
    return !span_take_prefix(&text, "=") && error_edit_parse(name, &edit);
}

static size_t bare_value_length(struct span text)
{
    size_t length = 0;
    for (;;) {
        while (length < text.length && !ascii_is_space(text.start[length]))
            length++;
        struct span after = span_trim(span_from(text, length));
        if (after.length == 0 ||
            (after.start[0] != ',' && text.start[length - 1] != ',' && !starts_with_error(after)))
            return length;
        length = (size_t)(after.start - text.start);
    }
}

bool rule_has_quote(struct span text)
{
    return span_has(text, '"') || span_has(text, '\'');
}

bool rule_take_value(struct span *rest, struct span *value)
{
    if (!span_take_prefix(rest, "="))
        return false;
    *rest = span_trim(*rest);
    const char *closing = rest->length > 0 && ascii_is_quote(rest->start[0])
                              ? memchr(rest->start + 1, rest->start[0], rest->length - 1)
                              : NULL;
    size_t length = closing ? (size_t)(closing - rest->start) + 1 : bare_value_length(*rest);
    *value = (struct span){rest->start, length};
    *rest = span_trim(span_from(*rest, length));
    if (closing)
        *value = span_unquote(*value);
    return closing || !rule_has_quote(*value);
}

enum {
    SELECTOR_COUNT = 4,
    SELECTOR_BITS = (1 << SELECTOR_COUNT) - 1
};

_Static_assert(SELECTOR_COUNT + POLICY_KEY_COUNT + FAULT_KEY_COUNT <= 64, "each key needs a bit");

/* 0 for a name that is no key. */
static uint64_t key_bit(struct span name)
{
    static const char selectors[SELECTOR_COUNT][8] = {"to", "listen", "call", "program"};
    for (int i = 0; i < SELECTOR_COUNT; i++)
        if (span_is(name, selectors[i]))
            return 1U << i;
    const struct key *key = key_find(policy_keys, POLICY_KEY_COUNT, name);
    if (key)
        return UINT64_C(1) << (SELECTOR_COUNT + (key - policy_keys));
    key = key_find(fault_keys, FAULT_KEY_COUNT, name);
    return key ? UINT64_C(1) << (SELECTOR_COUNT + POLICY_KEY_COUNT + (key - fault_keys)) : 0;
}

static bool starts_with_keyword(struct span text)
{
    struct span name = rule_take_name(&text);
    return (span_is(name, "retry") || span_is(name, "chaos")) && !span_take_prefix(&text, "=");
}

/* Takes a run of selectors, or of settings. Returns their bits, and notes any that come twice. */
static uint64_t take_run(struct span *rest, uint64_t kinds, uint64_t *repeated)
{
    uint64_t run = 0;
    for (;;) {
        struct span after = *rest;
        struct span value;
        uint64_t bit = key_bit(rule_take_name(&after)) & kinds;
        if (!bit || !rule_take_value(&after, &value))
            return run;
        *repeated |= run & bit;
        run |= bit;
        *rest = after;
    }
}

/*
 * People write selectors and then settings. A second such pair is surely another rule if it repeats
 * a setting, or repeats a selector of a rule that began with one.
 */
struct unfolded rule_text_unfold(struct span *rest, bool infers)
{
    struct unfolded rule = {*rest, false};
    if (starts_with_keyword(*rest))
        rule_take_name(rest);
    uint64_t repeated = 0;
    uint64_t seen = take_run(rest, SELECTOR_BITS, &repeated);
    uint64_t telling = seen ? UINT64_MAX : ~(uint64_t)SELECTOR_BITS;
    seen |= take_run(rest, ~(uint64_t)SELECTOR_BITS, &repeated);
    while (rest->length > 0 && !starts_with_keyword(*rest)) {
        struct span after = *rest;
        uint64_t selectors = take_run(&after, SELECTOR_BITS, &repeated);
        uint64_t settings = take_run(&after, ~(uint64_t)SELECTOR_BITS, &repeated);
        if (infers && settings && (selectors | settings) & seen & telling)
            break;
        rule.may_be_two |= settings != 0;
        seen |= selectors | settings;
        /* What is no word is the parser's to complain of. */
        *rest = selectors ? after : span_from(*rest, rest->length);
    }
    rule.may_be_two |= (repeated & ~(uint64_t)SELECTOR_BITS) != 0;
    rule.text.length -= rest->length;
    rule.text = span_trim(rule.text);
    return rule;
}
