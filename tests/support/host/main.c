/* The program that holds every scenario. The runner calls it to list, run and check them. */
#include "tests/support/scenario.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>

static struct scenario *scenarios;
static struct scenario **list_end = &scenarios;

void register_scenario(struct scenario *scenario)
{
    *list_end = scenario;
    list_end = &scenario->next;
}

/* Raw calls, so that the verdict never depends on the library under test. The first one stands. */
static _Noreturn void end_with_verdict(const char *path, const char *verdict)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL, 0644);
    syscall(SYS_write, fd < 0 ? STDERR_FILENO : fd, verdict, strlen(verdict));
    syscall(SYS_exit_group, EXIT_FAILURE);
    abort();
}

void end_failed_test(struct place place, const char *message)
{
    end_with_verdict(FAILURE_FILE, text("%s:%d: %s\n", place.file, place.line, message));
}

void end_left_out_test(const char *reason)
{
    end_with_verdict(LEFT_OUT_FILE, reason);
}

const char *scenario_stderr(void)
{
    return read_file(STDERR_FILE);
}

static const char *or_empty(const char *value)
{
    return value ? value : "";
}

static void list_scenarios(void)
{
    for (const struct scenario *each = scenarios; each; each = each->next)
        printf("%s\t%s\t%d\t%d\t%d\t%s\t%s\t%s\f", each->name, each->place.file, each->place.line,
               each->status, each->signal, or_empty(each->preload_before),
               or_empty(each->preload_after), each->settings);
}

static const struct scenario *scenario_named(const char *name)
{
    for (const struct scenario *each = scenarios; each; each = each->next)
        if (strcmp(each->name, name) == 0)
            return each;
    FAIL("no scenario is named %s", name);
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "list") == 0) {
        list_scenarios();
    } else if (argc == 3 && strcmp(argv[1], "run") == 0) {
        scenario_named(argv[2])->run();
    } else if (argc == 3 && strcmp(argv[1], "afterwards") == 0) {
        const struct scenario *scenario = scenario_named(argv[2]);
        if (scenario->afterwards)
            scenario->afterwards();
    } else {
        fprintf(stderr, "usage: %s list | run NAME | afterwards NAME\n", argv[0]);
        return 2;
    }
    return 0;
}
