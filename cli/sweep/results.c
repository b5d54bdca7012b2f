#include "cli/sweep/results.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

const char *outcome_name(enum outcome outcome)
{
    static const char *const names[] = {
        [OUTCOME_SURVIVED] = "survived",
        [OUTCOME_NOT_STRUCK] = "not struck",
        [OUTCOME_STILL_WAITING] = "still waiting",
        [OUTCOME_FAILED_CLEANLY] = "failed cleanly",
        [OUTCOME_CRASHED] = "crashed",
        [OUTCOME_HUNG] = "hung",
        [OUTCOME_WRONG_OUTPUT] = "succeeded with different output",
    };
    return names[outcome];
}

/* A shell gives 128 and the signal. Only those that no program sends on purpose count then. */
static int fatal_signal(int wait_status)
{
    if (WIFSIGNALED(wait_status))
        return WTERMSIG(wait_status);
    int number = WEXITSTATUS(wait_status) - 128;
    bool is_crash = number == SIGSEGV || number == SIGABRT || number == SIGBUS ||
                    number == SIGFPE || number == SIGILL;
    return is_crash ? number : 0;
}

static void describe_difference(struct text *detail, const struct output *output,
                                struct content content)
{
    text_add_printable(detail, span_of(output_name(output)));
    if (content.size == NOT_WRITTEN)
        text_add(detail, " was not written");
    else if (content.size == output->healthy.size)
        text_add(detail, " has other bytes");
    else
        text_printf(detail, " has %" PRId64 " bytes, not %s%" PRId64, content.size,
                    output->varies ? "about " : "", output->healthy.size);
}

static enum outcome judge_success(const struct trial *trial, const struct outputs *outputs,
                                  struct text *detail)
{
    if (trial->failed_check) {
        text_add(detail, "--check failed");
        return OUTCOME_WRONG_OUTPUT;
    }
    for (size_t i = 0; i < outputs->count; i++) {
        const struct output *output = &outputs->each[i];
        if (output_is_wrong(output, trial->contents[i])) {
            describe_difference(detail, output, trial->contents[i]);
            return OUTCOME_WRONG_OUTPUT;
        }
    }
    for (size_t i = 0; i < trial->counts.count; i++)
        if (trial->counts.rows[i].counts[COUNT_INJECTED] > 0)
            return OUTCOME_SURVIVED;
    return OUTCOME_NOT_STRUCK;
}

struct judgement judge(const struct trial *trial, const struct outputs *outputs)
{
    struct judgement judgement;
    struct text detail = text_in(judgement.detail, sizeof judgement.detail);
    if (trial->ending != ENDED_BY_ITSELF) {
        judgement.outcome = trial->ending == ENDED_HUNG ? OUTCOME_HUNG : OUTCOME_STILL_WAITING;
        text_printf(&detail, "stopped after %s", rounded(trial->elapsed_ns).string);
    } else if (fatal_signal(trial->wait_status) != 0) {
        judgement.outcome = OUTCOME_CRASHED;
        text_add(&detail, strsignal(fatal_signal(trial->wait_status)));
    } else if (trial->wait_status != 0) {
        judgement.outcome = OUTCOME_FAILED_CLEANLY;
        text_printf(&detail, "exit %d", WEXITSTATUS(trial->wait_status));
    } else
        judgement.outcome = judge_success(trial, outputs, &detail);
    return judgement;
}

/* An experiment as every format tells it. */
struct row {
    const struct experiment *experiment;
    struct judgement judgement;
    bool is_finding;
    bool was_retried;
    bool is_saved_by_retries;
    char *command_line;
};

static struct row row_of(const struct experiment *experiment, const struct subject *subject)
{
    struct row row = {experiment, judge(&experiment->bare, &subject->outputs),
                      .command_line = trial_command_line(&experiment->bare, subject)};
    row.is_finding = row.judgement.outcome >= OUTCOME_CRASHED;
    row.was_retried = row.judgement.outcome >= OUTCOME_FAILED_CLEANLY && experiment->retried.rule;
    row.is_saved_by_retries =
        row.was_retried &&
        judge(&experiment->retried, &subject->outputs).outcome == OUTCOME_SURVIVED;
    return row;
}

static void print_table(const struct row *rows, size_t count, size_t findings)
{
    int destination_width = sizeof "destination" - 1;
    int outcome_width = sizeof "outcome" - 1;
    for (const struct row *row = rows; row < rows + count; row++) {
        destination_width =
            (int)larger(destination_width, (int64_t)strlen(row->experiment->destination));
        outcome_width =
            (int)larger(outcome_width, (int64_t)strlen(outcome_name(row->judgement.outcome)));
    }
    printf("%-*s  %-12s  %-*s  retries  detail\n", destination_width, "destination", "fault",
           outcome_width, "outcome");
    for (const struct row *row = rows; row < rows + count; row++) {
        const char *retries = !row->was_retried          ? "-"
                              : row->is_saved_by_retries ? "save it"
                                                         : "no help";
        const char *detail = row->judgement.detail;
        printf("%-*s  %-12s  %-*s  %-*s%s\n", destination_width, row->experiment->destination,
               row->experiment->fault, outcome_width, outcome_name(row->judgement.outcome),
               *detail ? (int)sizeof "retries " : 0, retries, detail);
    }
    for (const struct row *row = rows; row < rows + count; row++)
        if (row->is_finding)
            printf("\n%s, %s: %s. To repeat it:\n  %s\n", row->experiment->destination,
                   row->experiment->fault, outcome_name(row->judgement.outcome), row->command_line);
    printf("\n%zu finding%s in %zu faults\n", findings, findings == 1 ? "" : "s", count);
}

/* All that is printed is printable ASCII, but for the line ends and tabs of a command line. */
static void put_json(const char *name, const char *value)
{
    printf("\"%s\":\"", name);
    for (; *value; value++) {
        if (*value < ' ')
            printf("\\u%04x", *value);
        else
            printf("%s%c", *value == '"' || *value == '\\' ? "\\" : "", *value);
    }
    fputs("\",", stdout);
}

static void print_json(const struct row *rows, size_t count, size_t findings)
{
    printf("{\"findings\":%zu,\"runs\":[", findings);
    for (const struct row *row = rows; row < rows + count; row++) {
        const struct trial *trial = &row->experiment->bare;
        printf("%s\n{", row > rows ? "," : "");
        put_json("destination", row->experiment->destination);
        put_json("fault", row->experiment->fault);
        put_json("rule", trial->rule);
        put_json("outcome", outcome_name(row->judgement.outcome));
        put_json("detail", row->judgement.detail);
        put_json("stderr", trial->last_words);
        put_json("repeat", row->command_line);
        printf("\"finding\":%s,\"saved_by_retries\":%s,\"elapsed_ms\":%" PRId64 "}",
               row->is_finding ? "true" : "false",
               !row->was_retried          ? "null"
               : row->is_saved_by_retries ? "true"
                                          : "false",
               trial->elapsed_ns / MILLISECOND);
    }
    puts("\n]}");
}

static void put_xml(const char *before, const char *value)
{
    fputs(before, stdout);
    for (; *value; value++)
        printf(strchr("<>&\"", *value) ? "&#%d;" : "%c", *value);
}

static void print_junit(const struct row *rows, size_t count, size_t findings)
{
    printf("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
           "<testsuite name=\"retryshim sweep\" tests=\"%zu\" failures=\"%zu\" errors=\"0\">\n",
           count, findings);
    for (const struct row *row = rows; row < rows + count; row++) {
        const struct trial *trial = &row->experiment->bare;
        const char *outcome = outcome_name(row->judgement.outcome);
        put_xml("<testcase classname=\"", row->experiment->destination);
        printf("\" name=\"%s\" time=\"%.3f\">", row->experiment->fault,
               (double)trial->elapsed_ns / SECOND);
        if (row->is_finding) {
            printf("<failure type=\"%s\" message=\"%s", outcome, outcome);
            put_xml(": ", row->judgement.detail);
            put_xml("\">", row->command_line);
            fputs("</failure>", stdout);
        } else if (row->judgement.outcome == OUTCOME_NOT_STRUCK)
            fputs("<skipped message=\"the fault did not strike\"/>", stdout);
        put_xml("<system-out>", outcome);
        put_xml(*row->judgement.detail ? ": " : "", row->judgement.detail);
        if (row->was_retried)
            fputs(row->is_saved_by_retries ? "; retries save it" : "; retries are no help", stdout);
        put_xml("</system-out><system-err>", trial->last_words);
        puts("</system-err></testcase>");
    }
    puts("</testsuite>\n</testsuites>");
}

size_t results_print(enum result_format format, const struct subject *subject,
                     const struct experiment *experiments, size_t count)
{
    struct row *rows = resized(NULL, count, sizeof *rows);
    size_t findings = 0;
    for (size_t i = 0; i < count; i++) {
        rows[i] = row_of(&experiments[i], subject);
        findings += rows[i].is_finding;
    }
    if (format == RESULTS_AS_TABLE)
        print_table(rows, count, findings);
    else if (format == RESULTS_AS_JSON)
        print_json(rows, count, findings);
    else
        print_junit(rows, count, findings);
    for (size_t i = 0; i < count; i++)
        free(rows[i].command_line);
    free(rows);
    return findings;
}
