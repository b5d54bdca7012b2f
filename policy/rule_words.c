#include "policy/rule_words.h"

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

static size_t bare_value_length(struct span text)
{
    size_t length = 0;
    for (;;) {
        while (length < text.length && !ascii_is_space(text.start[length]))
            length++;
        struct span after = span_trim(span_from(text, length));
        if (after.length == 0 || (after.start[0] != ',' && text.start[length - 1] != ','))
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
