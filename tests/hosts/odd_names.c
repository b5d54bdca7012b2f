/* A host name is text from outside, and stays text in everything that the library writes. */
#include "tests/hosts/built.h"
#include "tests/support/process.h"

#include <stdlib.h>

#define NAME "=a\nb\"c\033[31m,d\\e"
#define SHOWN "=a\\x0ab\"c\\x1b[31m,d\\e"

static const char *look_up_with(const char *settings)
{
    setenv("NAME", NAME, 1);
    struct outcome outcome =
        run_command(text("RETRY_ATTEMPTS=2 RETRY_CHAOS=fail=EAI_AGAIN RETRY_LOG_LEVEL=debug %s "
                         "LD_PRELOAD='%s' '%s' \"$NAME\"",
                         settings, LIBRARY, CLIENT));
    EXPECT_EQ(outcome.status, 2);
    return outcome.err;
}

static const char *python_prints(const char *expression)
{
    return must_run(text("python3 -c 'import csv, json; print(%s)'", expression));
}

static const char *json_destinations(const char *path)
{
    return python_prints(
        text("*{json.loads(line)[\"destination\"] for line in open(\"%s\")}", path));
}

static const char *stats_as(const char *format)
{
    return must_run(text("'%s' stats state --format %s", built("retryshim"), format));
}

SANDBOXED_TEST(odd_name_stays_text_in_the_log_and_tables)
{
    const char *log = look_up_with("RETRY_STATE=state");
    EXPECT_CONTAINS(log, "getaddrinfo " SHOWN ": ");
    const char *both = text("%s%s", log, stats_as("table"));
    EXPECT_EQ(count_occurrences(both, "=a"), count_occurrences(both, SHOWN));
    EXPECT_LACKS(both, "\033");
}

SANDBOXED_TEST(odd_name_stays_a_string_in_json)
{
    look_up_with("RETRY_LOG=log RETRY_LOG_FORMAT=json RETRY_REPORT=report.jsonl");
    EXPECT_TEXT(json_destinations("log"), SHOWN "\n");
    EXPECT_TEXT(json_destinations("report.jsonl"), SHOWN "\n");
}

SANDBOXED_TEST(odd_name_stays_one_cell_and_no_formula_in_csv)
{
    look_up_with("RETRY_REPORT=report.csv");
    EXPECT_TEXT(
        python_prints("*(row[\"destination\"] for row in csv.DictReader(open(\"report.csv\")))"),
        "'" SHOWN "\n");
}

SANDBOXED_TEST(odd_name_stays_one_prometheus_label)
{
    look_up_with("RETRY_STATE=state");
    const char *metrics = stats_as("prometheus");
    const char *label = "destination=\"=a\\\\x0ab\\\"c\\\\x1b[31m,d\\\\e\"";
    EXPECT_CONTAINS(metrics, label);
    EXPECT_EQ(count_occurrences(metrics, "destination="), count_occurrences(metrics, label));
}
