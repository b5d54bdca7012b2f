#include "policy/guess.h"

#include "policy/keys.h"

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
