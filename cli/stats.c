/* retryshim stats: reads a RETRY_STATE file, once or live. */
#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/stats_formats.h"
#include "shim/runtime/kernel.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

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
    path = path ? path : getenv("RETRY_STATE");
    if (!path || !*path)
        errx(EXIT_USAGE, "stats needs a FILE, since RETRY_STATE is not set");
    print_function *print = printers[flags_choose("format", FORMATS, format)];
    if (watch)
        print_for_ever(path, print);
    return print_once(path, print);
}
