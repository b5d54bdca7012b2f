/* retryshim check: everything that the library would complain of, and more, before it runs. */
#include "cli/check/effect.h"
#include "cli/common/commands.h"
#include "cli/common/flags.h"
#include "cli/common/message.h"
#include "cli/common/snapshot.h"
#include "cli/common/validation.h"
#include "cli/common/variables.h"
#include "shim/core/hooks.h"
#include "shim/core/output.h"
#include "shim/core/runtime.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const struct usage usage = {
    .operands = "[FLAG]... [FILE]",
    .purpose = "Validate the RETRY_* variables and a rule file. Exit 1 on any fault.",
    .most_operands = 1,
    .settings = SETTINGS_TAKEN,
};

/* 0 if the file could be appended to or created, or else the error. */
static int try_writing(const char *path)
{
    struct stat status;
    if (stat(path, &status) == 0)
        return S_ISDIR(status.st_mode) ? EISDIR : access(path, W_OK) == 0 ? 0 : errno;
    if (errno != ENOENT)
        return errno;
    char *copy = formatted("%s", path);
    int error = access(dirname(copy), W_OK | X_OK) == 0 ? 0 : errno;
    free(copy);
    return error;
}

static int count_write_faults(const char *option, struct span path)
{
    int error = path.length > 0 ? try_writing(path.start) : 0;
    if (error)
        warnx("%s: cannot write %s: %s", settings_variable(option), QUOTED(path.start),
              strerror(error));
    return error != 0;
}

static int count_state_faults(struct span path)
{
    struct snapshot snapshot = {0};
    struct stat status;
    if (path.length == 0 || lstat(path.start, &status) != 0 ||
        snapshot_take(&snapshot, path.start)) {
        snapshot_free(&snapshot);
        return count_write_faults("state", path);
    }
    warnx("%s: %s", settings_variable("state"), snapshot.problem.string);
    return 1;
}

static int count_file_faults(const struct options *options)
{
    int faults = count_state_faults(options->state);
    faults += count_write_faults("report", options->report);
    faults += output_goes_to_syslog() ? 0 : count_write_faults("log", options->log);
    hooks_load(options->hooks, counted_complaints(&faults));
    return faults;
}

/* A run's own variables, which a shell inside it has, are no settings and no mistakes. */
static void print_foreign(void *context, const char *line)
{
    (void)context;
    struct span rest = span_of(line);
    if (!span_take_prefix(&rest, OWN_PREFIX "TREE_") &&
        !span_take_prefix(&rest, SUPERVISED_VARIABLE))
        puts(line);
}

static void list_foreign_variables(void)
{
    struct environment scratch;
    environment_read(&scratch, environ,
                     &(struct remarks){{[REMARK_FOREIGN] = {print_foreign, NULL}}});
}

static void print_verdict(void)
{
    for (const struct rules *rules = settings.rules; rules < settings.rules + RULE_SOURCE_COUNT;
         rules++)
        if (rules->source)
            printf("%s: %zu rule%s\n", PRINTABLE(rules->source), rules->count,
                   rules->count == 1 ? "" : "s");
    puts("The settings are valid.");
}

/* Settings that are switched off now must still be right when they are switched on. */
static void look_past_disable(void)
{
    struct environment environment;
    environment_read(&environment, environ, &(struct remarks){0});
    if (!environment.options.disable)
        return;
    puts("RETRY_DISABLE is set, so the library only forwards calls");
    variable_override("disable", "0");
}

int command_check(int argc, char **argv)
{
    const char *file = *flags_parse(&usage, argc, argv);
    if (file)
        variable_override("config", file);
    look_past_disable();
    int faults = load_settings(MISSING_CONFIG_IS_A_FAULT);
    faults += count_file_faults(&settings.environment.options);
    list_foreign_variables();
    if (faults > 0)
        return EXIT_FAILURE;
    remark_on_settings();
    print_verdict();
    return EXIT_SUCCESS;
}
