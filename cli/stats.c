/* retryshim stats: reads a RETRY_STATE file, once or live. */

#include "cli/common/commands.h"
#include "cli/common/flags.h"
#include "cli/common/snapshot.h"
#include "cli/common/variables.h"
#include "policy/base/error.h"
#include "policy/report.h"
#include "shim/os/clock.h"
#include "shim/os/kernel.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BOLD "1"
#define RED "31"

static bool uses_colour;

static bool may_use_colour(void)
{
    const char *refusal = getenv("NO_COLOR");
    const char *terminal = getenv("TERM");
    return isatty(STDOUT_FILENO) && !(refusal && *refusal) &&
           !(terminal && strcmp(terminal, "dumb") == 0);
}

static void print_in(const char *colour, const char *line)
{
    if (uses_colour)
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

static struct words in_seconds(int64_t duration_ns)
{
    return duration_ns < SECOND ? printable("under 1s")
                                : rounded(duration_ns - duration_ns % SECOND);
}

static struct words age_of(int64_t wall_ns)
{
    return in_seconds(clock_wall_ns() - wall_ns);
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

static void print_waiting(const struct report_row *row, struct waiting waiting)
{
    char *line = formatted(
        "%s %s: %" PRIu64 " %s %s", call_kind_name(row->kind), row->destination, waiting.calls,
        waiting.calls == 1 ? "call is waiting, for" : "calls are waiting, the longest for",
        in_seconds(waiting.longest_ns).string);
    print_in(RED, line);
    free(line);
}

static void print_failing(const struct snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->count; i++) {
        if (is_failing(&snapshot->records[i]))
            print_health(&snapshot->records[i]);
        if (snapshot->waiting[i].calls > 0)
            print_waiting(&snapshot->rows[i], snapshot->waiting[i]);
    }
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
        printf("%s%.*s,\"waiting\":%" PRIu64 ",\"longest_wait_ms\":%" PRId64 "}",
               i > 0 ? ",\n " : "", (int)line.length - 1, buffer, snapshot->waiting[i].calls,
               snapshot->waiting[i].longest_ns / MILLISECOND);
    }
    puts("]");
}

static void print_csv(const struct snapshot *snapshot)
{
    char buffer[REPORT_LINE_SIZE];
    struct text line = text_in(buffer, sizeof buffer);
    report_csv_header(&line);
    printf("%s,waiting,longest_wait_ms\n", buffer);
    for (size_t i = 0; i < snapshot->count; i++) {
        line = text_in(buffer, sizeof buffer);
        report_csv_row(&line, &snapshot->rows[i]);
        printf("%s,%" PRIu64 ",%" PRId64 "\n", buffer, snapshot->waiting[i].calls,
               snapshot->waiting[i].longest_ns / MILLISECOND);
    }
}

/* The gauges follow the counts. */
enum {
    GAUGE_FAILING = COUNTS_IN_A_ROW,
    GAUGE_PAUSED,
    GAUGE_WAITING,
    GAUGE_LONGEST_WAIT,
    METRIC_COUNT
};

static const struct metric {
    const char *name;
    const char *help;
} metrics[METRIC_COUNT] = {
    [COUNT_CALLS] = {"calls_total", "Calls that have ended."},
    [COUNT_ATTEMPTS] = {"attempts_total", "Attempts, first ones included."},
    [COUNT_SUCCEEDED] = {"succeeded_total", "Calls that succeeded at the first attempt."},
    [COUNT_RECOVERED] = {"recovered_total", "Calls that succeeded after a retry."},
    [COUNT_FAILED] = {"failed_total", "Calls that returned an error."},
    [COUNT_ABANDONED] = {"abandoned_total", "Calls that the program stopped waiting for."},
    [COUNT_INJECTED] = {"injected_total", "Attempts that a fault rule struck."},
    [COUNT_WAITED] = {"waited_seconds_total", "Time spent between attempts."},
    [COUNT_BYTES] = {"bytes_total", "Bytes of the sends and receives that a fault struck."},
    [GAUGE_FAILING] = {"failing", "1 from a failure that may be retried until the next success."},
    [GAUGE_PAUSED] = {"paused", "1 while the breaker has paused retries."},
    [GAUGE_WAITING] = {"waiting", "Calls that are being retried now."},
    [GAUGE_LONGEST_WAIT] = {"longest_wait_seconds", "The age of the oldest of those calls."},
};

static void print_sample(int metric, const struct snapshot *snapshot, size_t i)
{
    const struct report_row *row = &snapshot->rows[i];
    uint64_t values[METRIC_COUNT] = {
        [GAUGE_FAILING] = is_failing(&snapshot->records[i]),
        [GAUGE_PAUSED] = is_paused(&snapshot->records[i]),
        [GAUGE_WAITING] = snapshot->waiting[i].calls,
        [GAUGE_LONGEST_WAIT] = (uint64_t)snapshot->waiting[i].longest_ns,
    };
    memcpy(values, row->counts, sizeof row->counts);
    char buffer[REPORT_LINE_SIZE];
    struct text line = text_in(buffer, sizeof buffer);
    text_printf(&line, "retryshim_%s{call=\"%s\",destination=", metrics[metric].name,
                call_kind_name(row->kind));
    text_add_json(&line, row->destination);
    text_add(&line, "} ");
    bool is_time = metric == COUNT_WAITED || metric == GAUGE_LONGEST_WAIT;
    number_format(&line, (int64_t)(values[metric] & INT64_MAX), is_time ? SECOND : 1);
    puts(buffer);
}

static void print_prometheus(const struct snapshot *snapshot)
{
    for (int metric = 0; metric < METRIC_COUNT; metric++) {
        const char *name = metrics[metric].name;
        printf("# HELP retryshim_%s %s\n", name, metrics[metric].help);
        printf("# TYPE retryshim_%s %s\n", name, metric < COUNTS_IN_A_ROW ? "counter" : "gauge");
        for (size_t i = 0; i < snapshot->count; i++)
            print_sample(metric, snapshot, i);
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
    uses_colour = may_use_colour();
    if (watch)
        print_for_ever(path, print);
    return print_once(path, print);
}
