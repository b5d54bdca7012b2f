#include "cli/common/commands.h"
#include "cli/common/message.h"
#include "policy/config/keys.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *operands;
    const char *help;
} commands[] = {
    {"run", command_run, "COMMAND...", "run a command with retries, and one table for it all"},
    {"wait", command_wait, "SERVER...", "wait until servers are ready"},
    {"sweep", command_sweep, "COMMAND...", "find the network faults that break a command"},
    {"doctor", command_doctor, "PROGRAM|PID", "will the library load and work there? did it?"},
    {"check", command_check, "[FILE]", "validate the RETRY_* variables and a rule file"},
    {"explain", command_explain, "DESTINATION", "show the policy in force, and what set it"},
    {"stats", command_stats, "FILE", "show the counts in a RETRY_STATE file"},
    {0},
};

static void print_help(FILE *stream)
{
    fputs("Usage: retryshim SUBCOMMAND [FLAG]... [OPERAND]...\n"
          "Retry the connect, getaddrinfo and send calls of an unmodified program.\n\n",
          stream);
    for (const struct command *command = commands; command->name; command++)
        fprintf(stream, "  %-7s %-12s %s\n", command->name, command->operands, command->help);
    fputs("\nExamples:\n"
          "  retryshim run --deadline 1m ./app\n"
          "  retryshim run --supervise ./static-or-go-app\n"
          "  retryshim run --chaos 'fail=ECONNREFUSED chance=30%' --expect failed=0 ./tests\n"
          "  retryshim explain db:5432\n\n"
          "`retryshim SUBCOMMAND --help` lists its flags; --version prints the version.\n"
          "The manual is retryshim(1) and libretryshim(7).\n",
          stream);
}

static const struct command *find_command(const char *name)
{
    for (const struct command *command = commands; command->name; command++)
        if (strcmp(name, command->name) == 0)
            return command;
    for (const struct command *command = commands; command->name; command++)
        if (is_misspelling(span_of(name), command->name))
            errx(EXIT_USAGE, "%s is not a subcommand; did you mean %s?", QUOTED(name),
                 command->name);
    errx(EXIT_USAGE, "%s is not a subcommand; to run a program, use `retryshim run`, or see --help",
         QUOTED(name));
}

static int dispatch(int argc, char **argv)
{
    if (argc == 0) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    struct span first = span_of(argv[0]);
    if (span_is(first, "help") && argc > 1)
        return find_command(argv[1])->run(2, (char *[]){argv[1], "--help", NULL});
    if (span_is(first, "--help") || span_is(first, "-h") || span_is(first, "help"))
        print_help(stdout);
    else if (span_is(first, "--version") || span_is(first, "-V") || span_is(first, "version"))
        puts("retryshim " RETRYSHIM_VERSION);
    else
        return find_command(argv[0])->run(argc, argv);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    int status = dispatch(argc - 1, argv + 1);
    flush_output();
    return status;
}
