#include "tests/support/report.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_FIELDS = 16,
    CALL_FIELD = 2,
    DESTINATION_FIELD = 3
};

struct row {
    const char *fields[MOST_FIELDS];
};

struct reader {
    char *rest;
    struct row names;
    struct row row;
};

/* Unquotes the next field in place, and steps over the separator that ends it. */
static const char *take_field(char **rest)
{
    char *field = *rest;
    char *from = field;
    char *to = field;
    for (bool quoted = false; *from && (quoted || (*from != ',' && *from != '\n')); from++) {
        if (*from == '"' && !(quoted && from[1] == '"')) {
            quoted = !quoted;
            continue;
        }
        from += *from == '"';
        *to++ = *from;
    }
    *rest = *from ? from + 1 : from;
    *to = '\0';
    return field;
}

static struct row take_row(char **rest)
{
    struct row row;
    const char *end = strchrnul(*rest, '\n');
    for (int i = 0; i < MOST_FIELDS; i++)
        row.fields[i] = *rest <= end ? take_field(rest) : "";
    return row;
}

static struct reader open_report(void)
{
    struct reader reader = {.rest = read_file(REPORT_FILE)};
    reader.names = take_row(&reader.rest);
    return reader;
}

static bool matches(const char *wanted, const char *actual)
{
    return !wanted || strcmp(wanted, actual) == 0;
}

static bool find_row(struct reader *reader, const char *call, const char *destination)
{
    while (*reader->rest) {
        reader->row = take_row(&reader->rest);
        if (matches(call, reader->row.fields[CALL_FIELD]) &&
            matches(destination, reader->row.fields[DESTINATION_FIELD]))
            return true;
    }
    return false;
}

static const char *field_named(const struct reader *reader, const char *name)
{
    for (int i = 0; i < MOST_FIELDS; i++)
        if (matches(name, reader->names.fields[i]))
            return reader->row.fields[i];
    FAIL("the report has no field %s", name);
}

int report_rows(const char *call, const char *destination)
{
    int count = 0;
    for (struct reader reader = open_report(); find_row(&reader, call, destination);)
        count++;
    return count;
}

long long report_sum(const char *call, const char *destination, const char *field)
{
    long long sum = 0;
    for (struct reader reader = open_report(); find_row(&reader, call, destination);)
        sum += strtoll(field_named(&reader, field), NULL, 10);
    return sum;
}

static const char *last_value(const char *call, const char *destination, const char *field)
{
    const char *value = "";
    for (struct reader reader = open_report(); find_row(&reader, call, destination);)
        value = field_named(&reader, field);
    return value;
}

static bool claim_holds(const char *call, const char *destination, const char *claim)
{
    int name_length = (int)strcspn(claim, "=<>");
    const char *field = text("%.*s", name_length, claim);
    char relation = claim[name_length];
    const char *value = claim + name_length + 1;

    char *end;
    long long wanted = strtoll(value, &end, 10);
    if (end == value || *end)
        return relation == '=' && matches(value, last_value(call, destination, field));
    long long sum = report_sum(call, destination, field);
    return relation == '<' ? sum < wanted : relation == '>' ? sum > wanted : sum == wanted;
}

static long long outcomes(const char *call, const char *destination)
{
    return report_sum(call, destination, "succeeded") + report_sum(call, destination, "recovered") +
           report_sum(call, destination, "failed") + report_sum(call, destination, "abandoned");
}

void expect_row(struct place place, const char *call, const char *destination, const char *claims)
{
    const char *row = text("%s %s", call ? call : "any call", destination ? destination : "to any");
    if (report_rows(call, destination) == 0)
        fail_at(place, "the report has no row for %s:\n%s", row, read_file(REPORT_FILE));

    /* Whatever else is claimed, every call has exactly one outcome. */
    char *rest = text("%s calls=%lld", claims, outcomes(call, destination));
    for (const char *claim; (claim = strsep(&rest, " "));)
        if (!claim_holds(call, destination, claim))
            fail_at(place, "expected %s for %s:\n%s", claim, row, read_file(REPORT_FILE));
}
