/* retryshim wait: returns once servers are ready. */
#include "cli/wait/wait.h"

#include "cli/common/child.h"
#include "cli/common/commands.h"
#include "cli/common/flags.h"
#include "cli/common/validation.h"
#include "cli/wait/watch.h"
#include "shim/core/process.h"

#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static const struct usage usage = {
    .operands = "[FLAG]... DESTINATION...",
    .purpose = "Wait until each HOST:PORT, unix:PATH, or postgres, redis or http URL is ready.\n"
               "Exit 124 after --deadline (1m). --ready sets the check for a HOST:PORT.",
    .least_operands = 1,
    .most_operands = INT_MAX,
    .settings = SETTINGS_TAKEN,
};

static struct goal *goals;
static size_t goal_count;

static bool add_goal(const char *given, const struct program *program)
{
    goals = resized(goals, goal_count + 1, sizeof *goals);
    return goal_parse(&goals[goal_count++], given, program);
}

static void end_by_signal(int number)
{
    _exit(128 + number);
}

/* A child does it, so that the command inherits nothing of its threads, failures and settings. */
static void await_goals(void)
{
    static const int endings[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    sighandler_t callers[sizeof endings / sizeof *endings];
    /* A container's first process gets only the signals that it handles. */
    size_t handled = getpid() == 1 ? sizeof endings / sizeof *endings : 0;
    sighandler_t callers_sigchld = signal(SIGCHLD, SIG_DFL);
    for (size_t i = 0; i < handled; i++)
        callers[i] = signal(endings[i], end_by_signal);

    pid_t parent = getpid();
    pid_t pid = must_fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        _exit(getppid() == parent && watch_goals(goals, goal_count) ? 0 : EXIT_TIMED_OUT);
    }
    int wait_status;
    if (waitpid(pid, &wait_status, 0) < 0)
        err(EXIT_RUN_FAILED, "waitpid");
    if (wait_status != 0)
        child_mimic(wait_status);

    for (size_t i = 0; i < handled; i++)
        signal(endings[i], callers[i]);
    signal(SIGCHLD, callers_sigchld);
}

void wait_before(const char *command, const char *destinations)
{
    struct program program = {0};
    program_name_from_path(program.invoked, command);
    char *lines = formatted("%s", destinations);
    for (char *rest = lines, *given; (given = strsep(&rest, "\n"));)
        if (!add_goal(given, &program))
            exit(EXIT_RUN_FAILED);
    await_goals();
    free(lines);
}

int command_wait(int argc, char **argv)
{
    /* wait-for-it takes a command after --, and here its words would be taken for hosts. */
    for (int i = 2; i < argc; i++)
        if (strcmp(argv[i], "--") == 0 && argv[1][0] != '-')
            errx(EXIT_USAGE,
                 "to run a command too, use `retryshim run --wait DESTINATION COMMAND`");
    char **destinations = flags_parse(&usage, argc, argv);
    if (load_settings(MISSING_CONFIG_MAY_ARRIVE) > 0)
        return EXIT_USAGE;
    for (; *destinations; destinations++)
        if (!add_goal(*destinations, &(struct program){0}))
            return EXIT_USAGE;
    await_goals();
    return EXIT_SUCCESS;
}
