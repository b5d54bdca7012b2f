/* retryshim sweep: runs a command once for each of its destinations and each fault. */
#include "cli/common/commands.h"
#include "cli/common/flags.h"
#include "cli/common/validation.h"
#include "cli/doctor/diagnosis.h"
#include "cli/sweep/results.h"
#include "policy/base/error.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* It holds nothing back, but what a rule strikes is counted, with its bytes. */
#define MEASURING_RULE "call=recv bandwidth=100GB"

enum {
    MAX_OUTPUTS_NAMED = 4
};

/*
 * Each fault passes, so that a program that tries again can get through. Three attempts are more
 * than it makes by merely having an IPv6 and an IPv4 address to try.
 */
static const struct fault_kind {
    const char *name;
    const char *keys;
    enum call_kind needs; /* a healthy call of this kind */
    bool strikes_halfway;
    bool is_silent;
} fault_kinds[] = {
    {"lookup fails", "fail=EAI_AGAIN first=3", CALL_GETADDRINFO, false, false},
    {"refused", "fail=ECONNREFUSED first=3", CALL_CONNECT, false, false},
    {"no handshake", "fail=hang first=3", CALL_CONNECT, false, true},
    {"closed", "call=recv fail=eof first=1", CALL_RECV, false, false},
    {"cut", "call=recv fail=eof first=1", CALL_RECV, true, false},
    {"reset", "call=recv fail=reset first=1", CALL_RECV, true, false},
    {"stalled", "call=recv fail=stall first=1", CALL_RECV, true, true},
    {"slow", "call=recv latency=500ms first=1", CALL_RECV, false, false},
    {"short", "call=send,recv fail=short", CALL_CONNECT, false, false},
    {0},
};

static const char *timeout;
static const char *jobs;
static const char *format = "table";
static struct subject subject;
static struct experiment *experiments;
static size_t experiment_count;

static const struct usage usage = {
    .operands = "[FLAG]... [--] COMMAND [ARGUMENT]...",
    .purpose = "Run COMMAND many times, with one network fault in each, and say what broke it.",
    .least_operands = 1,
    .most_operands = REST_IS_A_COMMAND,
    .own =
        (const struct own_flag[]){
            {"timeout", "TIME", "stop a run after this (10s and 3 healthy runs)", &timeout},
            {"jobs", "N", "runs at a time (1)", &jobs},
            {"check", "COMMAND", "must pass after a success; reads its output", &subject.check},
            {"format", RESULT_FORMATS, "how to print the results", &format},
            {0}},
    .settings = SETTINGS_TAKEN,
};

static void run_healthy(struct trial *trial, const char *rule, const char *when)
{
    bool is_first = subject.outputs.count == 0;
    *trial = (struct trial){.rule = rule};
    trial_start(trial, &subject);
    trial_await_any(&subject);
    outputs_learn(&subject.outputs, trial->contents, is_first);
    if (trial->ending == ENDED_BY_ITSELF && trial->wait_status == 0 && !trial->failed_check)
        return;
    if (trial->last_words[0])
        warnx("it said: %s", trial->last_words);
    errx(EXIT_RUN_FAILED, "with no fault, the command fails (%s) %s",
         judge(trial, &subject.outputs).detail, when);
}

static uint64_t count_in(const struct trial *trial, enum call_kind kind, const char *destination,
                         enum count count)
{
    for (size_t i = 0; i < trial->counts.count; i++) {
        const struct report_row *row = &trial->counts.rows[i];
        if (row->kind == kind && strcmp(row->destination, destination) == 0)
            return row->counts[count];
    }
    return 0;
}

/* At least one connection gets as far as half of their mean. */
static void plan_for(const struct report_row *row, const struct trial *measured)
{
    uint64_t received = count_in(measured, CALL_RECV, row->destination, COUNT_BYTES);
    uint64_t halfway = received / row->counts[COUNT_SUCCEEDED] / 2;
    for (const struct fault_kind *kind = fault_kinds; kind->name; kind++) {
        bool applies = kind->needs == CALL_RECV ? row->kind == CALL_CONNECT && halfway > 0
                                                : row->kind == kind->needs;
        if (!applies)
            continue;
        char *rule = kind->strikes_halfway ? formatted("to=%s %s bytes=%" PRIu64, row->destination,
                                                       kind->keys, halfway)
                                           : formatted("to=%s %s", row->destination, kind->keys);
        experiments = resized(experiments, experiment_count + 1, sizeof *experiments);
        experiments[experiment_count++] =
            (struct experiment){row->destination, kind->name,
                                .bare = {.rule = rule, .peer_is_silent = kind->is_silent}};
    }
}

static void plan(const struct trial *first, const struct trial *measured)
{
    static const enum call_kind kinds[] = {CALL_GETADDRINFO, CALL_CONNECT};
    for (size_t k = 0; k < sizeof kinds / sizeof *kinds; k++) {
        for (size_t i = 0; i < measured->counts.count; i++) {
            const struct report_row *row = &measured->counts.rows[i];
            if (row->kind != kinds[k] || row->counts[COUNT_SUCCEEDED] == 0)
                continue;
            if (strpbrk(row->destination, " ;,#*?\\'\"("))
                warnx("%s is left out, as no rule can name it", row->destination);
            else if (count_in(first, row->kind, row->destination, COUNT_SUCCEEDED) == 0)
                warnx("%s is left out, as only one healthy run used it", row->destination);
            else
                plan_for(row, measured);
        }
    }
    if (experiment_count > 0)
        return;
    struct diagnosis diagnosis;
    diagnose_command(subject.command, &diagnosis);
    if (diagnosis.obstacle != OBSTACLE_NONE)
        errx(EXIT_RUN_FAILED, "no fault can reach %s: %s", PRINTABLE(subject.command[0]),
             diagnosis.cause.string);
    errx(EXIT_RUN_FAILED,
         "there is nothing to strike: no lookup or TCP connection was seen in both "
         "healthy runs");
}

/* A pipeline exits 0 without its server too, and its output would then pass for one that varies. */
static void require_servers_to_have_lasted(const struct trial *measured, const struct trial *last)
{
    for (size_t i = 0; i < last->counts.count; i++) {
        const struct report_row *row = &last->counts.rows[i];
        if (row->counts[COUNT_FAILED] > 0 && row->counts[COUNT_SUCCEEDED] == 0 &&
            count_in(measured, row->kind, row->destination, COUNT_SUCCEEDED) > 0)
            errx(EXIT_RUN_FAILED,
                 "with no fault, %s fails (%s) after the sweep, so its results cannot be trusted",
                 row->destination, error_name(row->last_error));
    }
}

static void name_outputs(bool varying, const char *verdict)
{
    struct words names;
    struct text text = text_in(names.string, sizeof names.string);
    size_t count = 0;
    for (size_t i = 0; i < subject.outputs.count; i++) {
        const struct output *output = &subject.outputs.each[i];
        if (output->varies == varying && count++ < MAX_OUTPUTS_NAMED)
            text_printf(&text, "%s%s", count > 1 ? ", " : "", PRINTABLE(output_name(output)));
    }
    if (count > MAX_OUTPUTS_NAMED)
        text_printf(&text, " and %zu more", count - MAX_OUTPUTS_NAMED);
    if (count > 0)
        warnx("%s: %s", verdict, names.string);
}

static void run_experiments(int64_t at_once)
{
    size_t started = 0;
    for (size_t ended = 0; ended < experiment_count;) {
        while (started < experiment_count && (int64_t)(started - ended) < at_once)
            trial_start(&experiments[started++].bare, &subject);
        const struct trial *trial = trial_await_any(&subject);
        struct experiment *experiment = experiments;
        while (trial != &experiment->bare && trial != &experiment->retried)
            experiment++;
        enum outcome outcome = judge(&experiment->bare, &subject.outputs).outcome;
        if (outcome >= OUTCOME_FAILED_CLEANLY && !trial->has_retries) {
            experiment->retried = (struct trial){
                .rule = trial->rule, .has_retries = true, .peer_is_silent = trial->peer_is_silent};
            trial_start(&experiment->retried, &subject);
        } else
            warnx("[%zu/%zu] %s, %s: %s", ++ended, experiment_count, experiment->destination,
                  experiment->fault, outcome_name(outcome));
    }
}

int command_sweep(int argc, char **argv)
{
    tree_state_leave_ended_run();
    subject.command = flags_parse(&usage, argc, argv);
    enum result_format chosen = flags_choose("format", RESULT_FORMATS, format);
    int64_t at_once = 1;
    subject.timeout_ns = UNLIMITED;
    if (jobs && (!number_parse_whole(span_of(jobs), &at_once) || at_once < 1))
        errx(EXIT_RUN_FAILED, "--jobs: %s is not valid: expected a number from 1", QUOTED(jobs));
    if (timeout && (!duration_parse(span_of(timeout), &subject.timeout_ns) || !subject.timeout_ns))
        errx(EXIT_RUN_FAILED, "--timeout: %s is not valid: expected a time such as 30s or 2m",
             QUOTED(timeout));
    if (load_settings(MISSING_CONFIG_MAY_ARRIVE) > 0)
        return EXIT_RUN_FAILED;

    warnx("the command will run many times, and so will its side effects");
    static struct trial first;
    static struct trial measured;
    static struct trial last;
    trials_prepare();
    run_healthy(&first, "", "at once; a sweep needs one that works");
    run_healthy(&measured, MEASURING_RULE,
                "when it is run again; have it remove what it made, as in sh -c 'rm -rf DIR; ...'");
    plan(&first, &measured);
    if (!timeout)
        subject.timeout_ns = 10 * SECOND + 3 * larger(first.elapsed_ns, measured.elapsed_ns);
    name_outputs(false, "compared with a healthy run");
    if (at_once > 1 && subject.outputs.count > 1) {
        warnx("runs go one at a time, since they would all write %s",
              QUOTED(subject.outputs.each[1].path));
        at_once = 1;
    }
    run_experiments(at_once);

    /* This shows an output that changes only slowly, such as a date, and leaves whole files. */
    run_healthy(&last, "", "after the sweep, so its results cannot be trusted");
    require_servers_to_have_lasted(&measured, &last);
    name_outputs(true, "different in each healthy run, so judged only by size and --check");
    return results_print(chosen, &subject, experiments, experiment_count) > 0;
}
