/* retryshim run: starts a command with the library preloaded, and sums up its process tree. */
#include "cli/common/child.h"
#include "cli/common/commands.h"
#include "cli/common/flags.h"
#include "cli/common/library.h"
#include "cli/common/validation.h"
#include "cli/common/variables.h"
#include "cli/doctor/diagnosis.h"
#include "cli/run/expectation.h"
#include "cli/run/tree_state.h"
#include "cli/supervise/supervisor.h"
#include "cli/wait/wait.h"
#include "shim/core/output.h"
#include "shim/core/process.h"
#include "shim/core/runtime.h"
#include "shim/core/summary.h"

#include <stdlib.h>
#include <string.h>

static const char *exec;
static const char *expect;
static const char *supervise;
static const char *awaited;

static const struct usage usage = {
    .operands = "[FLAG]... [--] COMMAND [ARGUMENT]...",
    .purpose = "Run COMMAND with retries, and print one table for its whole process tree.",
    .least_operands = 1,
    .most_operands = REST_IS_A_COMMAND,
    .own =
        (const struct own_flag[]){
            {"exec", NULL, "become COMMAND instead of staying its parent", &exec},
            {"expect", "CLAIMS", "exit 1 unless totals hold, as 'injected>0,failed=0'", &expect},
            {"supervise", NULL, "reach static and Go programs, through seccomp", &supervise},
            {"wait", "SERVER...", "first wait until this is ready; may be repeated", &awaited},
            {0}},
    .settings = SETTINGS_LISTED,
};

static const struct options *const options = &settings.environment.options;

static void require_sound_settings(void)
{
    if (exec && (expect || supervise))
        errx(EXIT_RUN_FAILED, "--%s needs retryshim to stay, so it cannot go with --exec",
             expect ? "expect" : "supervise");
    if (expect)
        expectations_validate(expect);
    if (load_settings(MISSING_CONFIG_MAY_ARRIVE) > 0)
        exit(EXIT_RUN_FAILED);
}

static void export_path(const char *option, struct span path)
{
    char *given = variable_value(option);
    if (given && path.length > 0 && strcmp(given, path.start) != 0)
        variable_override(option, path.start);
    free(given);
}

/* A name without a slash is the dynamic linker's to find. */
static void anchor_hooks(struct span hooks)
{
    char *list = NULL;
    for (struct span hook; hooks.length > 0 && span_next(&hooks, ':', &hook);) {
        char *given = formatted("%.*s", (int)hook.length, hook.start);
        char *absolute = span_has(hook, '/') ? realpath(given, NULL) : NULL;
        char *longer =
            formatted("%s%s%s", list ? list : "", list ? ":" : "", absolute ? absolute : given);
        free(given);
        free(absolute);
        free(list);
        list = longer;
    }
    export_path("hooks", span_of(list ? list : ""));
    free(list);
}

/* So that descendants in other directories mean the same files. */
static void anchor_paths(void)
{
    export_path("config", options->config);
    export_path("log", options->log);
    export_path("report", options->report);
    export_path("state", options->state);
    anchor_hooks(options->hooks);
}

/* The library asks for this by itself, but a program may have defaults of its own instead. */
static void let_asan_come_second(void)
{
    const char *given = getenv("ASAN_OPTIONS");
    char *all = formatted("verify_asan_link_order=0%s%s", given ? ":" : "", given ? given : "");
    setenv("ASAN_OPTIONS", all, true);
    free(all);
}

static bool is_supervised(void)
{
    return supervise || getenv(SUPERVISED_VARIABLE);
}

/* Returns whether the command will be reached. */
static bool prepare_for(char *const *command)
{
    struct diagnosis diagnosis;
    diagnose_command(command, &diagnosis);
    bool is_reached =
        diagnosis.obstacle == OBSTACLE_NONE || (is_supervised() && diagnosis.yields_to_supervisor);
    if (!is_reached && diagnosis.obstacle != OBSTACLE_CANNOT_RUN)
        warnx("%s gets no retries: %s. %s", PRINTABLE(command[0]), diagnosis.cause.string,
              diagnosis.remedy.string);
    /* A dynamic linker that is given a foreign library complains, or refuses to start. */
    if (diagnosis.obstacle != OBSTACLE_OTHER_LIBC && diagnosis.obstacle != OBSTACLE_OTHER_MACHINE)
        library_preload();
    if (diagnosis.has_shared_asan)
        let_asan_come_second();
    anchor_paths();
    return is_reached;
}

static void print_table(const struct snapshot *totals)
{
    bool is_due = options->stats == STATS_ALWAYS && totals->count > 0;
    for (size_t i = 0; i < totals->count; i++)
        is_due |= options->stats == STATS_AUTO && row_is_eventful(&totals->rows[i]);
    if (is_due)
        summary_print_rows(totals->rows, totals->count);
}

/* The janitor comes second, because tools take a process's first child for its command. */
static int run_to_end(char **command, struct tree_state *tree)
{
    if (supervise && !options->disable) {
        struct supervisor supervisor = supervisor_start(command);
        tree_state_start_janitor(tree);
        return supervisor_await(supervisor);
    }
    pid_t pid = child_start(command);
    tree_state_start_janitor(tree);
    return child_await(pid, -1);
}

static _Noreturn void run_as_parent(char **command, bool is_reached)
{
    static struct tree_state tree;
    static struct snapshot totals;
    process_start(0);
    process_take_name(command[0]);
    output_adopt_stderr();
    child_hold_signals();
    tree_state_create(&tree);

    int wait_status = run_to_end(command, &tree);

    bool has_totals = tree_state_finish(&tree, &totals);
    print_table(&totals);
    if (!expect || wait_status != 0)
        child_mimic(wait_status);
    if (!has_totals)
        errx(EXIT_RUN_FAILED, "--expect: the totals are lost: %s", totals.problem.string);
    if (!is_reached)
        snapshot_add_gap(&totals, GAP_NO_LIBRARY, command[0]);
    else if (is_supervised())
        snapshot_drop_gap(&totals, GAP_NO_LIBRARY);
    exit(expectations_hold(expect, &totals) ? EXIT_SUCCESS : EXIT_FAILURE);
}

int command_run(int argc, char **argv)
{
    tree_state_leave_ended_run();
    char **command = flags_parse(&usage, argc, argv);
    require_sound_settings();
    if (awaited)
        wait_before(command[0], awaited);
    bool is_reached = !options->disable && prepare_for(command);
    if (exec)
        child_exec(command);
    run_as_parent(command, is_reached);
}
