/* The program behind run.sh. */
#include "scripts/bench/commands.h"
#include "scripts/bench/fixtures.h"
#include "tests/support/check/sandbox.h"
#include "tests/support/expect.h"
#include "tests/support/leave_out.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void end_failed_test(struct place place, const char *message)
{
    errx(EXIT_FAILURE, "%s:%d: %s", place.file, place.line, message);
}

void end_left_out_test(const char *reason)
{
    errx(EXIT_FAILURE, "%s", reason);
}

static void run_in_sandbox(char **operands)
{
    require_descriptors(IDLE_DESCRIPTORS + FD_SETSIZE);
    enter_sandbox();
    MUST(execvp(operands[0], operands));
}

static const struct {
    const char *name;
    int operands;
    void (*run)(char **operands);
} tools[] = {
    {"sandbox", 1, run_in_sandbox},    {"calls", 3, measure_calls},
    {"connect", 1, measure_connect},   {"launch", 3, measure_launch},
    {"recovery", 3, measure_recovery}, {"storm", 1, measure_storm},
    {"idle", 2, measure_idle},
};

int main(int argc, char **argv)
{
    for (int i = 0; i < COUNT_OF(tools); i++)
        if (argc >= 2 + tools[i].operands && strcmp(argv[1], tools[i].name) == 0) {
            tools[i].run(argv + 2);
            return EXIT_SUCCESS;
        }
    errx(2, "run this through `make bench`; scripts/bench/commands.h lists its operands");
}
