/* retryshim doctor: a preload fails silently, so this names the cause and the remedy. */
#include "cli/common/commands.h"
#include "cli/common/flags.h"
#include "cli/common/library.h"
#include "cli/common/policy_view.h"
#include "cli/common/procfs.h"
#include "cli/common/validation.h"
#include "cli/common/variables.h"
#include "cli/doctor/diagnosis.h"
#include "cli/doctor/host.h"
#include "shim/core/process.h"
#include "shim/core/runtime.h"

#include <elf.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define RESTART "Restart it under `retryshim run`."

static const struct usage usage = {
    .operands = "[PROGRAM|PID]",
    .purpose = "Say whether the library will load in PROGRAM, or did in PID, and whether this\n"
               "host lets it work. Exit 1 if not.",
    .most_operands = 1,
};

static int print_verdict(int status, const char *verdict, const char *cause, const char *remedy)
{
    printf("%s: %s.\n%s%s", verdict, cause, remedy, *remedy ? "\n" : "");
    return status;
}

/* Our entry in a value of LD_PRELOAD, or "". */
static struct words our_entry(const char *preload)
{
    struct words found = {""};
    for (struct span rest = span_of(preload ? preload : ""), entry; preload_next(&rest, &entry);)
        if (preload_is_ours(entry))
            span_copy(entry, found.string, sizeof found.string);
    return found;
}

static bool own_preload_is_wrong(void)
{
    struct words entry = our_entry(getenv("LD_PRELOAD"));
    bool is_wrong = strchr(entry.string, '/') && access(entry.string, R_OK) != 0;
    if (is_wrong)
        printf("The library will not load: LD_PRELOAD names %s: %s.\n"
               "Correct the path, or use `retryshim run`.\n",
               QUOTED(entry.string), strerror(errno));
    return is_wrong;
}

static int examine_program(char *name)
{
    struct diagnosis diagnosis;
    diagnose_command((char *[]){name, NULL}, &diagnosis);
    puts(diagnosis.route.string);
    if (diagnosis.obstacle != OBSTACLE_NONE)
        return print_verdict(EXIT_FAILURE, "The library cannot reach it", diagnosis.cause.string,
                             diagnosis.remedy.string);
    char *library = own_preload_is_wrong() ? NULL : library_find();
    if (!library)
        return EXIT_FAILURE;
    print_verdict(EXIT_SUCCESS, "The library will load", diagnosis.cause.string,
                  diagnosis.remedy.string);
    printf("Use `retryshim run`, or LD_PRELOAD=%s\n", PRINTABLE(library));
    free(library);
    return EXIT_SUCCESS;
}

/* The array ends with NULL, and lasts until the command ends. */
static char **environment_of(pid_t pid)
{
    static char **assignments;
    FILE *file = fopen(proc_path(pid, "environ").string, "re");
    if (!file && errno == ENOENT)
        errx(EXIT_FAILURE, "there is no process %d", pid);
    if (!file)
        err(EXIT_FAILURE, "process %d is another user's, or setuid; ask as root", pid);
    for (size_t count = 0, size = 0;; count++) {
        char *assignment = NULL;
        assignments = resized(assignments, count + 1, sizeof *assignments);
        assignments[count] = getdelim(&assignment, &size, '\0', file) > 0 ? assignment : NULL;
        if (!assignments[count]) {
            free(assignment);
            fclose(file);
            return assignments;
        }
    }
}

static int explain_absence(void)
{
    const char *verdict = "The library is not loaded";
    struct words entry = our_entry(getenv("LD_PRELOAD"));
    if (!entry.string[0])
        return print_verdict(EXIT_FAILURE, verdict, "its LD_PRELOAD does not name " LIBRARY_NAME,
                             RESTART " Note that sudo and `env -i` drop LD_PRELOAD.");
    printf("%s: LD_PRELOAD names %s, which the dynamic linker could not find or read.\n%s\n",
           verdict, QUOTED(entry.string),
           "Restart it with the library's absolute path, or under `retryshim run`.");
    return EXIT_FAILURE;
}

/* The process may have another root, and began in the directory that a shell would put in PWD. */
static void find_config_of(pid_t pid)
{
    char *given = variable_value("config");
    if (!given)
        return;
    const char *start = given[0] == '/' ? "" : getenv("PWD");
    struct proc_path base = proc_path(pid, start ? "root" : "cwd");
    char *path =
        formatted("%s%s%s%s", start && proc_entry_is_shared(pid, "root") ? "" : base.string,
                  start ? start : "", given[0] == '/' ? "" : "/", given);
    variable_override("config", path);
    free(path);
    free(given);
}

/* What holds for a destination that no rule names, and then the rules for this program. */
static void print_policy(const struct program *program)
{
    for (enum call_kind kind = 0; kind < RETRIED_KIND_COUNT; kind++) {
        struct policy policy;
        struct origin origins[POLICY_KEY_COUNT];
        const struct query query = {.destination = &(struct destination){.kind = kind},
                                    .program = program};
        policy_resolve(&settings, &query, &policy, origins);
        bool has_own = kind == CALL_CONNECT;
        for (enum policy_key key = 0; key < POLICY_KEY_COUNT; key++)
            has_own |= origins[key].type != ORIGIN_DEFAULT;
        if (has_own)
            printf("Its policy for %s%s:\n", call_kind_name(kind),
                   kind == CALL_CONNECT ? "" : " (defaults left out)");
        print_values(&policy, origins, kind, kind == CALL_CONNECT);
    }
    const char *heading = "Its rules, in order:\n";
    struct rule_cursor cursor = {0};
    for (const struct rule *rule; (rule = next_rule(&settings, &cursor));) {
        if (!rule_covers_program(rule, program))
            continue;
        printf("%s  %s", heading, rule->is_fault ? "chaos" : "retry");
        print_selectors(rule);
        print_rule_keys(rule);
        printf("  # %s\n", rule_place(&settings.rules[cursor.source], rule).string);
        heading = "";
    }
}

static int examine_settings(pid_t pid)
{
    flush_output();
    find_config_of(pid);
    if (load_settings(MISSING_CONFIG_IS_A_FAULT) > 0)
        puts("It ignores those settings. Correct them, and restart it if they are variables.");
    if (settings.environment.options.disable)
        return print_verdict(EXIT_FAILURE, "It only forwards calls", "RETRY_DISABLE is set",
                             "Restart it without that variable.");
    struct program program;
    char path[PATH_MAX];
    char *invoked = proc_find(pid, "comm", '\n', "*");
    proc_executable(pid, path);
    program_name_from_path(program.invoked, invoked ? invoked : "");
    program_name_from_path(program.executable, path);
    free(invoked);
    print_policy(&program);
    return EXIT_SUCCESS;
}

/* `mapping` is a line of /proc/PID/maps, or NULL. */
static int judge_process(const struct diagnosis *diagnosis, const char *mapping)
{
    /* A library of the program's own machine and libc may have been given to it. */
    bool is_deaf = diagnosis->obstacle == OBSTACLE_GO || diagnosis->obstacle == OBSTACLE_PRIVILEGE;
    if (mapping && !is_deaf) {
        printf("The library is loaded: %s\n", PRINTABLE(strchrnul(mapping, '/')));
        if (strstr(mapping, "(deleted)"))
            puts("That file has been replaced or removed since; a restart loads the present one.");
        return EXIT_SUCCESS;
    }
    if (getenv(SUPERVISED_VARIABLE) && diagnosis->obstacle != OBSTACLE_OTHER_MACHINE)
        return print_verdict(EXIT_SUCCESS, "Its connects are retried",
                             "it runs under `retryshim run --supervise`", "");
    if (diagnosis->obstacle != OBSTACLE_NONE)
        return print_verdict(EXIT_FAILURE, "The library does not reach it", diagnosis->cause.string,
                             diagnosis->remedy.string);
    return explain_absence();
}

static int examine_process(pid_t pid)
{
    /* From here on getenv answers for that process. */
    environ = environment_of(pid);
    char path[PATH_MAX];
    proc_executable(pid, path);
    printf("process %d, %s\n", pid,
           path[0] ? PRINTABLE(path) : "which has ended or is the kernel's");
    struct diagnosis diagnosis;
    diagnose_image(proc_path(pid, "exe").string, proc_auxiliary(pid, AT_SECURE), &diagnosis);
    char *mapping = proc_find(pid, "maps", '\n', "*/" LIBRARY_NAME "*");
    int status = judge_process(&diagnosis, mapping);
    free(mapping);
    return status == EXIT_SUCCESS ? examine_settings(pid) : status;
}

int command_doctor(int argc, char **argv)
{
    char *subject = *flags_parse(&usage, argc, argv);
    int64_t pid = 0;
    int status = EXIT_SUCCESS;
    if (subject && number_parse_whole(span_of(subject), &pid) && pid <= INT_MAX)
        status = examine_process((pid_t)pid);
    else if (subject) {
        pid = 0;
        status = examine_program(subject);
    }
    return status == EXIT_SUCCESS && examine_host((pid_t)pid) ? EXIT_SUCCESS : EXIT_FAILURE;
}
