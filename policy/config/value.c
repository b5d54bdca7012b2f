#include "policy/config/value.h"

#include "policy/config/fault.h"
#include "policy/config/policy.h"

#include <limits.h>
#include <string.h>

union value {
    int64_t number;
    struct delays delays;
    struct duration_range range;
    struct error_edit errors;
    struct failures failures;
    struct readiness ready;
    struct span span;
};

static bool parse_word(const char *words, struct span text, int64_t *index)
{
    struct span rest = span_of(words);
    char word[sizeof((struct key *)0)->words];
    *index = 0;
    for (struct span item; span_next(&rest, '|', &item); ++*index)
        if (item.length > 0 && span_copy(item, word, sizeof word) && span_is(text, word))
            return true;
    return false;
}

/*
 * Other spellings, each with the words that it may stand for. YAML turns a bare off into false,
 * and each logging library has its own names for the levels.
 */
static const struct {
    char typed[40];
    char meant[32];
} synonyms[] = {
    {"false|no|none|never|disabled|off", "off|none"},
    {"true|yes|on|1|enabled", "always|equal|auto|info"},
    {"warning|error", "warn"},
    {"trace|verbose", "debug"},
    {"infinite|infinity|forever", "unlimited"},
    {"constant", "fixed"},
};

static bool parse_word_of(const struct key *key, struct span text, int64_t *index)
{
    /* Where numbers are values too, 0 is a number. */
    if (key->type == VALUE_WORD && span_is(text, "0"))
        text = span_of("off");
    if (parse_word(key->words, text, index))
        return true;
    for (size_t i = 0; i < sizeof synonyms / sizeof synonyms[0]; i++) {
        if (!parse_word(synonyms[i].typed, text, index))
            continue;
        struct span rest = span_of(synonyms[i].meant);
        for (struct span meant; span_next(&rest, '|', &meant);)
            if (parse_word(key->words, meant, index))
                return true;
    }
    return false;
}

static bool parse_switch(struct span text, int64_t *value)
{
    bool known = parse_word("0|1|no|yes|false|true|off|on", text, value);
    *value %= 2;
    return known;
}

/* "30" could mean either 30% or a mistake, so a plain number must be at most 1. */
static bool parse_chance(struct span text, int64_t *chance)
{
    int64_t scale = span_take_suffix(&text, "%") ? MILLIONTHS / 100 : MILLIONTHS;
    return number_parse_decimal(span_trim(text), scale, chance) && *chance <= MILLIONTHS;
}

/* Letter case is ignored as everywhere, so 1Mb is a megabyte; bits are spelt out, as in 8Mbit. */
static bool parse_bytes(struct span text, int64_t *bytes)
{
    static const struct {
        char name[6];
        int32_t bytes;
    } units[] = {
        {"kB", 1000},     {"MB", 1000000},   {"GB", 1000000000}, {"k", 1000},
        {"M", 1000000},   {"G", 1000000000}, {"KiB", 1 << 10},   {"MiB", 1 << 20},
        {"GiB", 1 << 30}, {"kbit", 125},     {"Mbit", 125000},   {"Gbit", 125000000},
    };
    for (size_t i = 0; i < sizeof units / sizeof units[0]; i++)
        if (span_take_suffix(&text, units[i].name)) {
            /* The scale must be a power of ten, which 1024 is not. */
            bool is_number = number_parse_decimal(span_trim(text), 1000, bytes);
            int64_t thousandths = capped_product(*bytes, units[i].bytes);
            *bytes = thousandths / 1000;
            return is_number && thousandths != UNLIMITED;
        }
    span_take_suffix(&text, "B");
    return number_parse_whole(span_trim(text), bytes);
}

static bool parse_delays(struct span text, struct delays *delays)
{
    *delays = (struct delays){0};
    for (struct span item; span_next(&text, ',', &item);)
        if (delays->count == MAX_DELAYS || !duration_parse(item, &delays->each_ns[delays->count++]))
            return false;
    return true;
}

static bool parse_range(struct span text, struct duration_range *range)
{
    const char *dots = memmem(text.start, text.length, "..", 2);
    struct span low = {text.start, dots ? (size_t)(dots - text.start) : text.length};
    struct span high = dots ? span_from(text, low.length + 2) : text;
    return duration_parse(span_trim(low), &range->low_ns) &&
           duration_parse(span_trim(high), &range->high_ns) && range->low_ns <= range->high_ns;
}

/* The path goes into a request line, so it may hold no space or control character. */
static bool parse_readiness(const struct key *key, struct span text, struct readiness *ready)
{
    *ready = (struct readiness){0};
    if (parse_word_of(key, text, &ready->mode))
        return true;
    if (!span_take_prefix(&text, "http:")) {
        ready->mode = READY_DURATION;
        return duration_parse(text, &ready->duration_ns) && ready->duration_ns > 0;
    }
    ready->mode = READY_HTTP;
    for (size_t i = 0; i < text.length; i++)
        if (text.start[i] <= ' ' || text.start[i] > '~')
            return false;
    return span_copy(text, ready->http_path, sizeof ready->http_path) &&
           ready->http_path[0] == '/' && ready->http_path[1] != '/';
}

/* Why this is surely not meant as the name of a file, or NULL. */
static const char *path_mistake(const struct key *key, struct span text)
{
    int64_t index;
    if (text.length > 0 && text.start[0] == '{')
        return "JSON";
    if (parse_switch(text, &index) || span_is(text, "none"))
        return "a switch";
    if (key->type != VALUE_LOG)
        return NULL;
    if (parse_word("stdout|console|-", text, &index))
        return "the program's own output, which the log must not corrupt";
    if (parse_word("error|warn|warning|info|debug|trace|verbose", text, &index))
        return "a value for LOG_LEVEL";
    return parse_word("json|text", text, &index) ? "a value for LOG_FORMAT" : NULL;
}

static bool parse_as(const struct key *key, struct span text, union value *value)
{
    if (key->type != VALUE_WORD && key->type != VALUE_READY &&
        parse_word_of(key, text, &value->number)) {
        value->number = UNLIMITED;
        return true;
    }
    value->span = text;
    switch (key->type) {
    case VALUE_WORD:
        return parse_word_of(key, text, &value->number);
    case VALUE_SWITCH:
        return parse_switch(text, &value->number);
    case VALUE_WHOLE:
        return number_parse_whole(text, &value->number);
    case VALUE_COUNT:
        return number_parse_whole(text, &value->number) && value->number > 0;
    case VALUE_DURATION:
        return duration_parse(text, &value->number);
    case VALUE_INTERVAL:
        return duration_parse(text, &value->number) && value->number > 0;
    case VALUE_BYTES:
        return parse_bytes(text, &value->number);
    case VALUE_BANDWIDTH:
        span_take_suffix(&text, "/s");
        return parse_bytes(text, &value->number) && value->number > 0;
    case VALUE_FACTOR:
        return number_parse_decimal(text, MILLIONTHS, &value->number) &&
               value->number >= MILLIONTHS;
    case VALUE_CHANCE:
        return parse_chance(text, &value->number);
    case VALUE_DELAYS:
        return parse_delays(text, &value->delays);
    case VALUE_RANGE:
        return parse_range(text, &value->range);
    case VALUE_ERRORS:
        return error_edit_parse(text, &value->errors);
    case VALUE_FAILURES:
        return failures_parse(text, &value->failures);
    case VALUE_READY:
        return parse_readiness(key, text, &value->ready);
    case VALUE_REPORT:
        return text.length < PATH_MAX &&
               (span_take_suffix(&text, ".csv") || span_take_suffix(&text, ".jsonl"));
    case VALUE_PATH:
    case VALUE_LOG:
        return text.length < PATH_MAX && !path_mistake(key, text);
    case VALUE_TEXT:
        return true;
    }
    return false;
}

bool value_parse(const struct key *key, struct span text, void *record)
{
    union value value;
    if (!parse_as(key, text, &value))
        return false;
    memcpy((char *)record + key->offset, &value, key->size);
    return true;
}

void value_copy(const struct key *key, const void *from_record, void *to_record)
{
    memcpy((char *)to_record + key->offset, (const char *)from_record + key->offset, key->size);
}

static void format_word(struct text *text, const struct key *key, int64_t index)
{
    struct span rest = span_of(key->words);
    for (struct span word; span_next(&rest, '|', &word);)
        if (index-- == 0)
            text_add_printable(text, word);
}

static void format_number(struct text *text, const struct key *key, int64_t number)
{
    if (key->type == VALUE_WORD || number == UNLIMITED)
        format_word(text, key, number == UNLIMITED ? 0 : number);
    else if (key->type == VALUE_DURATION || key->type == VALUE_INTERVAL)
        duration_format(text, number);
    else
        number_format(text, number,
                      key->type == VALUE_FACTOR || key->type == VALUE_CHANCE ? MILLIONTHS : 1);
}

static void format_durations(struct text *text, const int64_t *each_ns, int64_t count,
                             const char *separator)
{
    for (int64_t i = 0; i < count; i++) {
        text_add(text, i > 0 ? separator : "");
        duration_format(text, each_ns[i]);
    }
}

static void format_readiness(struct text *text, const struct key *key,
                             const struct readiness *ready)
{
    if (ready->mode == READY_DURATION)
        duration_format(text, ready->duration_ns);
    else if (ready->mode == READY_HTTP)
        text_printf(text, "http:%s", ready->http_path);
    else
        format_word(text, key, ready->mode);
}

void value_format(struct text *text, const struct key *key, const void *record)
{
    union value value;
    memcpy(&value, (const char *)record + key->offset, key->size);
    if (key->type == VALUE_DELAYS)
        format_durations(text, value.delays.each_ns, value.delays.count, ",");
    else if (key->type == VALUE_RANGE)
        format_durations(text, (int64_t[]){value.range.low_ns, value.range.high_ns},
                         value.range.low_ns == value.range.high_ns ? 1 : 2, "..");
    else if (key->type == VALUE_ERRORS)
        error_edit_format(text, &value.errors);
    else if (key->type == VALUE_FAILURES)
        failures_format(text, &value.failures);
    else if (key->type == VALUE_READY)
        format_readiness(text, key, &value.ready);
    else if (key->type >= VALUE_PATH)
        text_add_printable(text, value.span);
    else
        format_number(text, key, value.number);
}

static const char descriptions[][96] = {
    [VALUE_WORD] = "one of",
    [VALUE_SWITCH] = "1 or 0",
    [VALUE_WHOLE] = "a whole number",
    [VALUE_COUNT] = "a whole number from 1",
    [VALUE_DURATION] = "a duration such as 250ms, 1.5s or 1m30s",
    [VALUE_INTERVAL] = "a duration above 0, such as 250ms or 1.5s",
    [VALUE_BYTES] = "a size such as 50000, 500kB or 64KiB",
    [VALUE_BANDWIDTH] = "bytes a second, above 0, such as 500kB or 8Mbit",
    [VALUE_FACTOR] = "a number from 1, such as 1.5",
    [VALUE_CHANCE] = "a share such as 30% or 0.3",
    [VALUE_DELAYS] = "a duration such as 250ms, or up to 16 as in 100ms,1s,5s",
    [VALUE_RANGE] = "a duration such as 20ms, or a range such as 10ms..50ms",
    [VALUE_ERRORS] =
        "errors as in ECONNREFUSED,EAI_AGAIN, edits as in +EAI_NONAME,-ETIMEDOUT, or any",
    [VALUE_FAILURES] =
        "up to 16 of: an error such as EPIPE or EAI_AGAIN, hang, short, reset, eof, stall, down",
    [VALUE_READY] = "a duration such as 200ms, or http:/PATH of under 112 bytes",
    [VALUE_PATH] = "a path of under 4096 bytes",
    [VALUE_LOG] = "stderr, syslog or a path of under 4096 bytes",
    [VALUE_REPORT] = "a path that ends in .csv or .jsonl",
    [VALUE_TEXT] = "rules",
};

void value_describe(struct text *text, const struct key *key)
{
    text_add(text, descriptions[key->type]);
    struct span rest = span_of(key->words);
    const char *separator = key->type == VALUE_WORD ? " " : ", or ";
    for (struct span word; span_next(&rest, '|', &word) && word.length > 0; separator = ", ") {
        text_add(text, separator);
        text_add_printable(text, word);
    }
}

static bool lacks_unit(const struct key *key, struct span value)
{
    int64_t number;
    bool is_time = key->type == VALUE_DURATION || key->type == VALUE_INTERVAL ||
                   key->type == VALUE_DELAYS || key->type == VALUE_RANGE;
    return is_time && number_parse_decimal(value, MILLIONTHS, &number) && number > 0 &&
           value.length < 20;
}

void value_explain_refusal(struct text *text, const struct key *key, struct span value)
{
    text_add_excerpt(text, value);
    if (lacks_unit(key, value)) {
        int length = (int)value.length;
        text_printf(text, " needs a unit: write %.*ss or %.*sms", length, value.start, length,
                    value.start);
        return;
    }
    bool is_path = key->type == VALUE_PATH || key->type == VALUE_LOG;
    const char *mistake = is_path ? path_mistake(key, value) : NULL;
    text_printf(text, " is %s: expected ", mistake ? mistake : "not valid");
    value_describe(text, key);
    text_add(text, mistake ? "; put ./ before a file of that name" : "");
}
