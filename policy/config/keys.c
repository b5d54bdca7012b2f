#include "policy/config/keys.h"

#define FIELD_OF(record, field) offsetof(struct record, field), sizeof((struct record *)0)->field
#define POLICY(field) FIELD_OF(policy, field)
#define FAULT(field) FIELD_OF(fault_spec, field)
#define OPTION(field) FIELD_OF(options, field)

const struct key policy_keys[POLICY_KEY_COUNT] = {
    [KEY_ATTEMPTS] = {"attempts", VALUE_COUNT, POLICY(attempts), "unlimited",
                      "attempts in all; 1 turns retries off"},
    [KEY_DEADLINE] = {"deadline", VALUE_DURATION, POLICY(deadline_ns), "unlimited",
                      "how long a call is retried"},
    [KEY_BACKOFF] = {"backoff", VALUE_WORD, POLICY(backoff), "exponential|fixed|linear|random",
                     "how the waits grow"},
    [KEY_DELAY] = {"delay", VALUE_DELAYS, POLICY(delay), "", "the first wait, or a list of waits"},
    [KEY_MAX_DELAY] = {"max_delay", VALUE_DURATION, POLICY(max_delay_ns), "", "the longest wait"},
    [KEY_MULTIPLIER] = {"multiplier", VALUE_FACTOR, POLICY(multiplier), "",
                        "growth of an exponential wait"},
    [KEY_JITTER] = {"jitter", VALUE_WORD, POLICY(jitter), "none|equal|full|decorrelated",
                    "how much of a wait is random"},
    [KEY_ON] = {"on", VALUE_ERRORS, POLICY(on), "", "the errors that are retried"},
    [KEY_ATTEMPT_TIMEOUT] = {"attempt_timeout", VALUE_INTERVAL, POLICY(attempt_timeout_ns), "off",
                             "drop a silent handshake after this long"},
    [KEY_ADDRESSES] = {"addresses", VALUE_WORD, POLICY(addresses), "last|each",
                       "which of a name's addresses are retried"},
    [KEY_FAILOVER] = {"failover", VALUE_WORD, POLICY(failover), "auto|pool|off",
                      "which destinations stand in for each other"},
    [KEY_READY] = {"ready", VALUE_READY, POLICY(ready), "auto|always|off|postgres|redis",
                   "how to tell that a server is ready"},
    [KEY_STARTUP] = {"startup", VALUE_INTERVAL, POLICY(startup_ns), "off",
                     "wait this long for a first success, name and all"},
    [KEY_RESOLVE] = {"resolve", VALUE_INTERVAL, POLICY(resolve_ns), "off",
                     "look the name up again this often"},
    [KEY_BREAKER] = {"breaker", VALUE_COUNT, POLICY(breaker), "off",
                     "give-ups in a row that pause retries"},
    [KEY_COOLDOWN] = {"cooldown", VALUE_DURATION, POLICY(cooldown_ns), "",
                      "forget a paused, idle destination after this"},
    [KEY_RATE] = {"rate", VALUE_COUNT, POLICY(rate), "unlimited",
                  "retries a second to one destination"},
};

const struct key fault_keys[FAULT_KEY_COUNT] = {
    {"fail", VALUE_FAILURES, FAULT(failures), "", "how the attempt fails"},
    {"latency", VALUE_RANGE, FAULT(latency), "", "a wait before the attempt"},
    {"bandwidth", VALUE_BANDWIDTH, FAULT(bandwidth), "", "bytes a second for each connection"},
    {"bytes", VALUE_BYTES, FAULT(after_bytes), "", "strike once this many bytes have passed"},
    {"chance", VALUE_CHANCE, FAULT(chance), "", "the share of attempts that are struck"},
    {"first", VALUE_COUNT, FAULT(first), "", "strike only the first N attempts"},
    {"every", VALUE_COUNT, FAULT(every), "", "strike only attempts N, 2N and so on"},
    {"after", VALUE_DURATION, FAULT(after_ns), "", "when the window first opens"},
    {"for", VALUE_INTERVAL, FAULT(for_ns), "", "how long the window stays open"},
    {"period", VALUE_INTERVAL, FAULT(period_ns), "", "how often the window opens"},
};

const struct key option_keys[OPTION_KEY_COUNT] = {
    {"rules", VALUE_TEXT, OPTION(rules), "", "retry rules, separated by ;"},
    {"chaos", VALUE_TEXT, OPTION(chaos), "", "fault rules, separated by ;"},
    {"config", VALUE_PATH, OPTION(config), "", "a file of rules, followed live"},
    {"reload", VALUE_DURATION, OPTION(reload_ns), "", "how often that file is looked at"},
    {"seed", VALUE_WHOLE, OPTION(seed), "", "make jitter and faults repeat"},
    {"disable", VALUE_SWITCH, OPTION(disable), "", "only forward calls"},
    {"log", VALUE_LOG, OPTION(log), "", "stderr, syslog or a file"},
    {"log_level", VALUE_WORD, OPTION(log_level), "off|warn|info|debug", "how much is logged"},
    {"log_format", VALUE_WORD, OPTION(log_format), "text|json", "the form of log lines"},
    {"stats", VALUE_WORD, OPTION(stats), "auto|always|off", "when the exit table is printed"},
    {"report", VALUE_REPORT, OPTION(report), "", "a .csv or .jsonl file for each process's rows"},
    {"state", VALUE_PATH, OPTION(state), "", "a file that shares counts and pauses"},
    {"hooks", VALUE_PATH, OPTION(hooks), "", "shared objects, separated by :"},
};

const struct key *key_find(const struct key *table, size_t count, struct span name)
{
    for (size_t i = 0; i < count; i++)
        if (span_is(name, table[i].name))
            return &table[i];
    return NULL;
}

const struct key *option_named(const char *name)
{
    return key_find(option_keys, OPTION_KEY_COUNT, span_of(name));
}

void key_format_name(struct text *text, const char *prefix, const struct key *key, const char *call)
{
    text_add(text, prefix);
    if (call) {
        text_add_upper(text, call);
        text_add_char(text, '_');
    }
    text_add_upper(text, key->name);
}

void key_format_flag(struct text *text, const struct key *key, const char *call)
{
    size_t start = text->length;
    key_format_name(text, "", key, call);
    for (char *at = text->string + start; *at; at++)
        *at = (char)(*at == '_' ? '-' : ascii_lower(*at));
}

static const struct {
    char guess[20];
    char meant[16];
} common_guesses[] = {
    {"max_attempts", "attempts"},
    {"max_retries", "attempts"},
    {"retries", "attempts"},
    {"max_tries", "attempts"},
    {"tries", "attempts"},
    {"timeout", "deadline"},
    {"max_time", "deadline"},
    {"initial_delay", "delay"},
    {"base_delay", "delay"},
    {"max_backoff", "max_delay"},
    {"backoff_factor", "multiplier"},
    {"errors", "on"},
    {"errnos", "on"},
    {"log_file", "log"},
    {"logfile", "log"},
    {"config_file", "config"},
    {"state_file", "state"},
    {"report_file", "report"},
    {"stats_file", "report"},
    {"faults", "chaos"},
    {"probability", "chance"},
};

static bool same_letter(char a, char b)
{
    return ascii_lower(a) == ascii_lower(b);
}

bool is_misspelling(struct span typed, const char *word)
{
    while (typed.length > 0 && *word && same_letter(typed.start[0], *word)) {
        typed = span_from(typed, 1);
        word++;
    }
    if (typed.length == 0)
        return !word[0] || !word[1];
    struct span after_first = span_from(typed, 1);
    if (span_is(after_first, word))
        return true;
    if (!*word)
        return false;
    bool swapped = typed.length > 1 && word[1] && same_letter(typed.start[0], word[1]) &&
                   same_letter(typed.start[1], word[0]) && span_is(span_from(typed, 2), word + 2);
    return swapped || span_is(typed, word + 1) || span_is(after_first, word + 1);
}

static const struct key *guess_without_unit(const struct key *table, size_t count, struct span name)
{
    const struct key *exact = key_find(table, count, name);
    if (exact)
        return exact;
    for (size_t i = 0; i < sizeof common_guesses / sizeof common_guesses[0]; i++)
        if (span_is(name, common_guesses[i].guess))
            return key_find(table, count, span_of(common_guesses[i].meant));
    /* A very short name is one letter away from too many that are the program's own. */
    for (size_t i = 0; i < count && name.length > 3; i++)
        if (is_misspelling(name, table[i].name))
            return &table[i];
    return NULL;
}

const struct key *guess_key(const struct key *table, size_t count, struct span name)
{
    struct span units = span_of("_ms _millis _s _sec _secs _seconds");
    char unit[16];
    for (struct span item; span_next(&units, ' ', &item);)
        if (span_copy(item, unit, sizeof unit) && span_take_suffix(&name, unit))
            break;
    return guess_without_unit(table, count, name);
}
