/* Runs each scenario of the host as a Check test. tests/tests.mk describes its parameters. */
#include "tests/support/check/suite.h"
#include "tests/support/leave_out.h"
#include "tests/support/paths.h"
#include "tests/support/process.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct listed_scenario {
    const char *name;
    struct place place;
    int status;
    int signal;
    const char *preload_before;
    const char *preload_after;
    const char *settings;
};

static struct listed_scenario *scenarios;

static const char *host_command(const char *arguments)
{
    return text("%s '%s' %s", test_parameter("SCENARIO_PREFIX"), test_parameter("SCENARIO_HOST"),
                arguments);
}

static const char *preload_path(const char *name)
{
    const char *ours = text("%s/preloads/%s", test_parameter("TEST_BUILD"), name);
    return *name && file_exists(ours) ? ours : name;
}

static const char *preload_list(const struct listed_scenario *scenario)
{
    const char *libraries[] = {
        test_parameter("SCENARIO_PRELOAD"),
        preload_path(scenario->preload_before),
        test_parameter("SCENARIO_LIBRARY"),
        preload_path(scenario->preload_after),
    };
    const char *list = "";
    for (int i = 0; i < COUNT_OF(libraries); i++)
        if (*libraries[i])
            list = text("%s%s%s", list, *list ? ":" : "", libraries[i]);
    return list;
}

static struct outcome run_preloaded(const struct listed_scenario *scenario)
{
    return run_command(text("exec env RETRY_REPORT=%s %s %s='%s' %s >>%s 2>>%s", REPORT_FILE,
                            scenario->settings, test_parameter("SCENARIO_PRELOAD_VARIABLE"),
                            preload_list(scenario), host_command(text("run %s", scenario->name)),
                            STDOUT_FILE, STDERR_FILE));
}

static void expect_ending(struct place place, struct outcome outcome, int status, int signal)
{
    const char *output = text("its stderr:\n%s%s", read_file(STDERR_FILE), outcome.err);
    if (file_exists(FAILURE_FILE))
        fail_at(place, "\n%s%s", read_file(FAILURE_FILE), output);
    if (outcome.status != status || outcome.signal != signal)
        fail_at(place, "ended with status %d and signal %d, expected %d and %d; %s", outcome.status,
                outcome.signal, status, signal, output);
}

static void run_scenario(int index)
{
    const struct listed_scenario *scenario = &scenarios[index];
    struct outcome outcome = run_preloaded(scenario);
    leave_out_if(file_exists(LEFT_OUT_FILE), read_file(LEFT_OUT_FILE));
    /* The loader only warns of a library that it cannot preload, and some scenarios pass bare. */
    EXPECT_LACKS(read_file(STDERR_FILE), "cannot be preloaded");
    expect_ending(scenario->place, outcome, scenario->status, scenario->signal);
    outcome = run_command(host_command(text("afterwards %s", scenario->name)));
    expect_ending(scenario->place, outcome, 0, 0);
    fputs(outcome.out, stdout);
}

static const char *take_word(char **record)
{
    const char *word = strsep(record, "\t");
    EXPECT(word);
    return word;
}

static int take_number(char **record)
{
    return (int)strtol(take_word(record), NULL, 10);
}

static void parse_scenario(struct listed_scenario *scenario, char *record)
{
    scenario->name = take_word(&record);
    scenario->place.file = take_word(&record);
    scenario->place.line = take_number(&record);
    scenario->status = take_number(&record);
    scenario->signal = take_number(&record);
    scenario->preload_before = take_word(&record);
    scenario->preload_after = take_word(&record);
    scenario->settings = record;
}

int main(void)
{
    char *listing = text("%s", must_run(host_command("list")));
    int count = count_occurrences(listing, "\f");
    scenarios = calloc(count, sizeof *scenarios);
    EXPECT(scenarios);
    for (int i = 0; i < count; i++) {
        parse_scenario(&scenarios[i], strsep(&listing, "\f"));
        add_test((struct test){.name = scenarios[i].name,
                               .place = scenarios[i].place,
                               .run = run_scenario,
                               .index = i,
                               .sandboxed = true});
    }
    return run_tests();
}
