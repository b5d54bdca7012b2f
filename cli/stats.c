/* retryshim stats: reads a RETRY_STATE file, once or live. */

#include "cli/common/commands.h"
#include "cli/common/flags.h"
#include "cli/common/snapshot.h"
#include "cli/common/variables.h"
#include "policy/base/error.h"
#include "policy/report.h"
#include "shim/os/clock.h"
#include "shim/os/kernel.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BOLD "1"
#define RED "31"

static bool may_use_colour(void)
{
    const char *refusal = getenv("NO_COLOR");
    const char *terminal = getenv("TERM");
    return isatty(STDOUT_FILENO) && !(refusal && *refusal) &&
           !(terminal && strcmp(terminal, "dumb") == 0);
}

static void print_in(const char *colour, const char *line)
{
    if (may_use_colour())
        printf("\033[%sm%s\033[0m\n", colour, line);
    else
        puts(line);
}

static bool is_failing(const struct state_record *record)
{
    return record->failing_since_ns > 0 && record->last_failure_ns > 0;
}

static bool is_paused(const struct state_record *record)
{
    return is_failing(record) && record->paused_until_ns > clock_wall_ns();
}

static struct words age_of(int64_t wall_ns)
{
    int64_t age_ns = larger(clock_wall_ns() - wall_ns, 0);
    return age_ns < SECOND ? printable("under 1s") : rounded(age_ns - age_ns % SECOND);
}

static void print_health(const struct state_record *record)
{
    char *line = formatted("%s %s: failing for %s, last with %s %s ago%s",
                           call_kind_name(call_kind_stored_as(record->kind)), record->destination,
                           age_of(record->failing_since_ns).string, error_name(record->last_error),
                           age_of(record->last_failure_ns).string,
                           is_paused(record) ? "; retries are paused" : "");
    print_in(RED, line);
    free(line);
}

/* A line for each destination that is failing. */
static void print_failing(const struct snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->count; i++)
        if (is_failing(&snapshot->records[i]))
            print_health(&snapshot->records[i]);
}

static void print_table_line(void *lines_so_far, const char *line)
{
    if ((*(size_t *)lines_so_far)++ == 0)
        print_in(BOLD, line);
    else
        puts(line);
}

static void print_table(const struct snapshot *snapshot)
{
    size_t lines = 0;
    report_table(snapshot->rows, snapshot->count, (struct line_sink){print_table_line, &lines});
}

static void print_json(const struct snapshot *snapshot)
{
    char buffer[REPORT_LINE_SIZE];
    putchar('[');
    for (size_t i = 0; i < snapshot->count; i++) {
        struct text line = text_in(buffer, sizeof buffer);
        report_json_row(&line, &snapshot->rows[i]);
        printf("%s%s", i > 0 ? ",\n " : "", buffer);
    }
    puts("]");
}

static void print_csv(const struct snapshot *snapshot)
{
    char buffer[REPORT_LINE_SIZE];
    struct text line = text_in(buffer, sizeof buffer);
    report_csv_header(&line);
    puts(buffer);
    for (size_t i = 0; i < snapshot->count; i++) {
        line = text_in(buffer, sizeof buffer);
        report_csv_row(&line, &snapshot->rows[i]);
        puts(buffer);
    }
}

static const struct metric {
    const char *name;
    const char *help;
    bool (*gauge)(const struct state_record *record); /* NULL for the count of this index */
} metrics[] = {
    [COUNT_CALLS] = {"calls_total", "Calls that have ended.", NULL},
    [COUNT_ATTEMPTS] = {"attempts_total", "Attempts, first ones included.", NULL},
    [COUNT_SUCCEEDED] = {"succeeded_total", "Calls that succeeded at the first attempt.", NULL},
    [COUNT_RECOVERED] = {"recovered_total", "Calls that succeeded after a retry.", NULL},
    [COUNT_FAILED] = {"failed_total", "Calls that returned an error.", NULL},
    [COUNT_ABANDONED] = {"abandoned_total", "Calls that the program stopped waiting for.", NULL},
    [COUNT_INJECTED] = {"injected_total", "Attempts that a fault rule struck.", NULL},
    [COUNT_WAITED] = {"waited_seconds_total", "Time spent between attempts.", NULL},
    [COUNT_BYTES] = {"bytes_total", "Bytes of the sends and receives that a fault struck.", NULL},
    {"failing", "1 from a failure that may be retried until the next success.", is_failing},
    {"paused", "1 while the breaker has paused retries.", is_paused},
};

static void print_sample(const struct metric *metric, const struct state_record *record)
{
    char buffer[REPORT_LINE_SIZE];
    struct text line = text_in(buffer, sizeof buffer);
    text_printf(&line, "retryshim_%s{call=\"%s\",destination=", metric->name,
                call_kind_name(call_kind_stored_as(record->kind)));
    text_add_json(&line, record->destination);
    text_add(&line, "} ");
    ptrdiff_t count = metric - metrics;
    uint64_t value =
        metric->gauge ? metric->gauge(record) : state_record_count(record, (enum count)count);
    number_format(&line, (int64_t)(value & INT64_MAX), count == COUNT_WAITED ? SECOND : 1);
    puts(buffer);
}

static void print_prometheus(const struct snapshot *snapshot)
{
    for (const struct metric *metric = metrics; metric < metrics + sizeof metrics / sizeof *metrics;
         metric++) {
        printf("# HELP retryshim_%s %s\n", metric->name, metric->help);
        printf("# TYPE retryshim_%s %s\n", metric->name, metric->gauge ? "gauge" : "counter");
        for (size_t i = 0; i < snapshot->count; i++)
            print_sample(metric, &snapshot->records[i]);
    }
}

#define FORMATS "table|json|csv|prometheus"
#define WATCH_INTERVAL_NS SECOND
#define CLEAR_SCREEN "\033[H\033[J"

typedef void print_function(const struct snapshot *snapshot);

static const char *watch;
static const char *format = "table";

static const struct usage usage = {
    .operands = "[FLAG]... [FILE]",
    .purpose = "Show the counts and failing destinations in FILE, or else in RETRY_STATE.",
    .most_operands = 1,
    .own = (const struct own_flag[]){{"watch", NULL, "show them afresh every second", &watch},
                                     {"format", FORMATS, "the form of the output", &format},
                                     {0}},
};

static void print_for_people(const struct snapshot *snapshot)
{
    print_table(snapshot);
    print_failing(snapshot);
}

static int print_once(const char *path, print_function *print)
{
    struct snapshot snapshot = {0};
    if (!snapshot_take(&snapshot, path))
        errx(EXIT_FAILURE, "%s", snapshot.problem.string);
    print(&snapshot);
    if (snapshot.damaged > 0)
        warnx("%s: damaged records were left out (%zu)", PRINTABLE(path), snapshot.damaged);
    snapshot_free(&snapshot);
    return EXIT_SUCCESS;
}

/* The failing destinations come last, so they stay in sight however long the table is. */
static _Noreturn void print_for_ever(const char *path, print_function *print)
{
    bool redraws = print == print_for_people && isatty(STDOUT_FILENO);
    for (struct snapshot snapshot = {0};; kernel_sleep(WATCH_INTERVAL_NS)) {
        bool is_taken = snapshot_take(&snapshot, path);
        fputs(redraws ? CLEAR_SCREEN : "", stdout);
        if (is_taken)
            print(&snapshot);
        fputs(is_taken && !redraws && print == print_for_people ? "\n" : "", stdout);
        flush_output();
        if (!is_taken)
            warnx("%s; still watching", snapshot.problem.string);
    }
}

int command_stats(int argc, char **argv)
{
    static print_function *const printers[] = {print_for_people, print_json, print_csv,
                                               print_prometheus};
    const char *path = *flags_parse(&usage, argc, argv);
    path = path ? path : variable_value("state");
    if (!path || !*path)
        errx(EXIT_USAGE, "stats needs a FILE, since RETRY_STATE is not set");
    print_function *print = printers[flags_choose("format", FORMATS, format)];
    if (watch)
        print_for_ever(path, print);
    return print_once(path, print);
}
