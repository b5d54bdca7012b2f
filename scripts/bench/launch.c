#include "scripts/bench/launch.h"

#include "scripts/bench/commands.h"
#include "scripts/bench/samples.h"
#include "tests/support/expect.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wordexp.h>

struct command command_from(const char *line)
{
    wordexp_t words;
    EXPECT_EQ(wordexp(line, &words, WRDE_NOCMD), 0);
    char **environment = calloc(words.we_wordc + 1, sizeof *environment);
    EXPECT(environment);
    char **word = words.we_wordv;
    for (char **next = environment; *word && strchr(*word, '=');)
        *next++ = *word++;
    EXPECT(*word);
    return (struct command){line, word, environment};
}

pid_t command_start(const struct command *command)
{
    pid_t pid;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    int error = posix_spawnp(&pid, command->arguments[0], &actions, NULL, command->arguments,
                             command->environment);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0)
        FAIL("cannot run %s: %s", command->line, strerror(error));
    return pid;
}

void command_finish(const struct command *command, pid_t pid)
{
    int status;
    MUST(waitpid(pid, &status, 0));
    if (status != 0)
        FAIL("%s has failed", command->line);
}

static double microseconds_to_run(const struct command *command)
{
    double start_ns = nanoseconds_by(CLOCK_MONOTONIC);
    command_finish(command, command_start(command));
    return (nanoseconds_by(CLOCK_MONOTONIC) - start_ns) / 1e3;
}

void measure_launch(char **operands)
{
    static struct command commands[2];
    commands[BASELINE] = command_from(operands[1]);
    commands[SUBJECT] = command_from(operands[2]);
    struct samples samples = {0};
    double end_ns = nanoseconds_by(CLOCK_MONOTONIC) + 1e6 * (double)number_from(operands[0]);
    while (nanoseconds_by(CLOCK_MONOTONIC) < end_ns) {
        double pair[2];
        size_t first = samples.count % 2;
        pair[first] = microseconds_to_run(&commands[first]);
        pair[!first] = microseconds_to_run(&commands[!first]);
        samples_add(&samples, pair);
    }
    samples_print(&samples);
    putchar('\n');
}
