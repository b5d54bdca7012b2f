#include "cli/run/expectation.h"

#include "cli/common/commands.h"

#include <inttypes.h>

enum ordering {
    BELOW = 1,
    EQUAL = 2,
    ABOVE = 4
};

/* Longer signs come first, since shorter ones are their prefixes. */
static const struct comparison {
    const char *sign;
    unsigned allowed; /* of enum ordering */
} comparisons[] = {
    {"<=", BELOW | EQUAL}, {">=", ABOVE | EQUAL}, {"!=", BELOW | ABOVE}, {"==", EQUAL},
    {"=", EQUAL},          {"<", BELOW},          {">", ABOVE},          {0},
};

struct claim {
    enum count count;
    const struct comparison *comparison;
    int64_t number;
};

static _Noreturn void refuse(struct span claim)
{
    struct words message;
    struct text text = text_in(message.string, sizeof message.string);
    text_add_excerpt(&text, claim);
    text_add(&text, " is not valid: expected a claim such as 'failed=0' or 'injected>0', in quotes,"
                    " about one of");
    for (enum count count = 0; count < COUNTS_IN_A_ROW; count++)
        text_printf(&text, "%s %s", count > 0 ? "," : "", count_name(count));
    errx(EXIT_RUN_FAILED, "--expect: %s", message.string);
}

static struct claim parse(struct span text)
{
    struct claim claim = {.comparison = comparisons};
    struct span rest = text;
    while (claim.count < COUNTS_IN_A_ROW && !span_take_prefix(&rest, count_name(claim.count)))
        claim.count++;
    rest = span_trim(rest);
    while (claim.comparison->sign && !span_take_prefix(&rest, claim.comparison->sign))
        claim.comparison++;
    if (claim.count == COUNTS_IN_A_ROW || !claim.comparison->sign ||
        !number_parse_whole(span_trim(rest), &claim.number))
        refuse(text);
    return claim;
}

void expectations_validate(const char *claims)
{
    for (struct span rest = span_unquote(span_of(claims)), text; span_next(&rest, ',', &text);)
        parse(text);
}

static uint64_t total_of(const struct snapshot *snapshot, enum count count)
{
    struct report_row sum = {0};
    for (size_t i = 0; i < snapshot->count; i++)
        sum.counts[count] += snapshot->rows[i].counts[count];
    return count_shown(&sum, count);
}

/*
 * A process hands in each failure as it happens, and the rest from time to time. What
 * it still held can only have added to a total.
 */
static bool outlasts_unfinished_process(struct claim claim)
{
    bool is_lower_bound = (claim.comparison->allowed & (ABOVE | BELOW)) == ABOVE;
    return is_lower_bound || claim.count == COUNT_FAILED;
}

static bool holds(struct claim claim, const struct snapshot *snapshot)
{
    const char *name = count_name(claim.count);
    const char *unfinished = snapshot->gaps[GAP_UNFINISHED];
    uint64_t total = total_of(snapshot, claim.count);
    uint64_t number = (uint64_t)claim.number;
    if (!(claim.comparison->allowed & (total < number ? BELOW : total > number ? ABOVE : EQUAL)))
        warnx("expected %s%s%" PRIu64 ", but %s=%" PRIu64, name, claim.comparison->sign, number,
              name, total);
    else if (unfinished && !outlasts_unfinished_process(claim))
        warnx("expected %s%s%" PRIu64 ", but counts are missing: %s was killed, or still runs",
              name, claim.comparison->sign, number, unfinished);
    else
        return true;
    return false;
}

static bool is_complete(const struct snapshot *snapshot)
{
    static const char *const causes[GAP_COUNT] = {
        [GAP_UNWRITTEN] = "could not write them: is TMPDIR full, or out of its reach?",
        [GAP_NO_VARIABLE] = ("was started without " TREE_STATE_VARIABLE),
        [GAP_NO_LIBRARY] = "was started without the library",
    };
    bool is_whole = snapshot->gaps[GAP_NONE] && snapshot->damaged == 0;
    if (!is_whole)
        warnx("--expect: counts are missing: their file had no room, or was damaged");
    for (enum gap gap = 0; gap < GAP_COUNT; gap++)
        if (snapshot->gaps[gap] && causes[gap]) {
            warnx("--expect: counts are missing: %s %s", snapshot->gaps[gap], causes[gap]);
            is_whole = false;
        }
    return is_whole;
}

bool expectations_hold(const char *claims, const struct snapshot *snapshot)
{
    bool all_hold = is_complete(snapshot);
    for (struct span rest = span_unquote(span_of(claims)), text; span_next(&rest, ',', &text);)
        all_hold &= holds(parse(text), snapshot);
    return all_hold;
}
