/* retryshim sweep, on programs with known flaws. tests/programs/sweeps.c has real ones. */
#include "tests/cli/shell.h"

#define FRAGILE "python3 $SOURCE/tests/cli/clients/fragile.py "
#define SWEEP "retryshim sweep --timeout 3s --jobs 4 "
#define WRONG "succeeded with different output"

/* The server's log is hidden, or it would be among the files that a run seems to write. */
static void start_site(void)
{
    start("exec python3 $SOURCE/tests/cli/clients/website.py 7000 >.requests");
    output_of("retryshim wait " DESTINATION);
}

static const char *table_of(const char *line, int status)
{
    struct outcome outcome = sh(line);
    in_case(text("%s%s", outcome.out, outcome.err));
    EXPECT_EQ(outcome.status, status);
    return squeezed(outcome.out);
}

SANDBOXED_TEST(careful_program_has_no_finding)
{
    start_site();
    struct outcome outcome = sh(SWEEP FRAGILE "careful");
    const char *table = squeezed(outcome.out);
    EXPECT_CONTAINS(table, DESTINATION " refused failed cleanly save it exit 1\n");
    EXPECT_CONTAINS(table, DESTINATION " cut failed cleanly no help exit 1\n");
    EXPECT_CONTAINS(table, DESTINATION " stalled failed cleanly no help exit 1\n");
    EXPECT_CONTAINS(table, DESTINATION " short survived -\n");
    EXPECT_CONTAINS(table, "\n0 findings in 8 faults\n");
    EXPECT_CONTAINS(outcome.err, "side effects");
    EXPECT_CONTAINS(outcome.err, "[8/8] ");
    EXPECT_EQ(outcome.status, 0);
    EXPECT_QUIET("! ls -d retryshim.* 2>/dev/null", "");
}

SANDBOXED_TEST(crash_comes_with_a_line_that_repeats_it)
{
    start_site();
    const char *table = table_of(SWEEP "sh -c '" FRAGILE "\"abort\"; exit $? # it'\\''s'", 1);
    EXPECT_CONTAINS(table, " reset crashed no help Aborted\n");
    const char *line = strstr(strstr(table, "reset: crashed"), "retryshim run");
    EXPECT_EQ(sh(text("%.*s", (int)strcspn(line, "\n"), line)).status, 128 + SIGABRT);
}

SANDBOXED_TEST(waiting_is_a_hang_only_without_a_timeout)
{
    start_site();
    const char *table = table_of(SWEEP FRAGILE "no-timeout", 1);
    EXPECT_CONTAINS(table, " stalled hung no help ");
    EXPECT_CONTAINS(table, " no handshake still waiting - ");
    EXPECT_CONTAINS(table_of(SWEEP FRAGILE "long-timeout", 0), " stalled still waiting - ");
}

SANDBOXED_TEST(spinning_or_sleeping_for_good_is_a_hang)
{
    start_site();
    EXPECT_CONTAINS(table_of(SWEEP FRAGILE "spin", 1), " cut hung no help ");
    EXPECT_CONTAINS(table_of(SWEEP FRAGILE "sleep", 1), " refused hung save it ");
}

SANDBOXED_TEST(truncated_output_is_a_finding_wherever_it_goes)
{
    start_site();
    EXPECT_CONTAINS(table_of(SWEEP FRAGILE "ignore", 1),
                    " cut " WRONG " no help standard output has");
    const char *table = table_of("mkdir -p here/deep; cd here; " SWEEP "sh -c '" FRAGILE
                                 "ignore | tee deep/copy >../far; date +%N'",
                                 1);
    EXPECT_CONTAINS(table, " cut " WRONG " no help deep/copy has ");
    EXPECT_QUIET("tail -qn 1 here/deep/copy far", "line 29999\nline 29999\n");
    EXPECT_CONTAINS(table_of("cd here; " SWEEP "sh -c '" FRAGILE "ignore >../far'", 1),
                    " ../far has 0 bytes, not 318890\n");
}

SANDBOXED_TEST(output_that_varies_is_judged_by_status_and_check)
{
    start_site();
    const char *command = "sh -c 'date +%N; " FRAGILE "ignore | tail -n 1'";
    EXPECT_CONTAINS(table_of(text(SWEEP "%s", command), 0), " cut survived -\n");
    EXPECT_CONTAINS(table_of(SWEEP "sh -c 'date +%N; " FRAGILE "ignore'", 1),
                    " bytes, not about 318900\n");
    const char *table = table_of(text(SWEEP "--check 'grep -q 29999$' %s", command), 1);
    EXPECT_CONTAINS(table, " cut " WRONG " no help --check failed\n");
    EXPECT_CONTAINS(table, " short survived -\n");
}

SANDBOXED_TEST(json_and_junit_parse)
{
    start_site();
    EXPECT_EQ(sh(SWEEP "--format json " FRAGILE "careful '\"<\xff\n' >.json").status, 0);
    EXPECT_QUIET("python3 -c \"import json\n"
                 "runs = {run['fault']: run for run in json.load(open('.json'))['runs']}\n"
                 "print(runs['refused']['saved_by_retries'], runs['cut']['stderr'])\"",
                 "True <cut> & \"short\"\n");
    EXPECT_EQ(sh(SWEEP "--format junit " FRAGILE "abort '\"<\xff\n' >.xml").status, 1);
    EXPECT_QUIET("python3 -c \"import xml.etree.ElementTree as tree\n"
                 "suite = tree.parse('.xml').find('testsuite')\n"
                 "print(suite.get('failures'), len(suite.findall('*/failure')), len(suite))\"",
                 "6 6 8\n");
}

SANDBOXED_TEST(lookups_are_struck_and_the_users_rules_wait_for_the_second_run)
{
    start_site();
    write_file("/etc/hosts", LOOPBACK " site\n");
    const char *table = table_of("RETRY_RULES=attempts=9 " SWEEP "curl -sS -m 2 site:7000", 0);
    EXPECT_CONTAINS(table, "\nsite lookup fails failed cleanly save it exit 6\n");
    EXPECT_CONTAINS(table, "\nsite:7000 refused failed cleanly save it exit 7\n");
}

SANDBOXED_TEST(sweep_that_can_show_nothing_does_not_pass)
{
    EXPECT_REFUSAL("retryshim sweep true", 125, "nothing to strike");
    EXPECT_REFUSAL("retryshim sweep busybox true", 125, "statically linked");
    EXPECT_REFUSAL("retryshim sweep sh -c 'echo why >&2; exit 3'", 125, "it said: why");
    EXPECT_REFUSAL("retryshim sweep mkdir once", 125, "when it is run again");
    EXPECT_REFUSAL("retryshim sweep no-such-program", 125, "cannot run");
    EXPECT_REFUSAL("retryshim sweep --check false true", 125, "--check failed");
    EXPECT_REFUSAL("retryshim sweep --jobs 0 true", 125, "--jobs: '0'");
    EXPECT_REFUSAL("retryshim sweep --timeout 5 true", 125, "such as 30s");
}

SANDBOXED_TEST(signal_ends_the_runs_too)
{
    struct process sweep = start("exec retryshim sweep sh -c 'sleep 50 & echo $! >.pid; wait'");
    AWAIT(*read_file(".pid"));
    kill(sweep.pid, SIGTERM);
    EXPECT_EQ(finish_command(sweep).signal, SIGTERM);
    EXPECT_TEXT(read_file(text("/proc/%ld/cmdline", strtol(read_file(".pid"), NULL, 10))), "");
    EXPECT_QUIET("! ls -d retryshim.* 2>/dev/null", "");
}

SANDBOXED_TEST(server_that_dies_during_a_sweep_voids_it_though_the_command_exits_0)
{
    pid_t site = start("exec python3 $SOURCE/tests/cli/clients/website.py 7000 >.requests").pid;
    output_of("retryshim wait " DESTINATION);
    struct outcome outcome =
        sh(text("RETRY_DEADLINE=100ms retryshim sweep --timeout 1s -- sh -c 'echo >>.runs; "
                "[ $(wc -l <.runs) = 3 ] && kill %d; " FRAGILE "careful | cat'",
                site));
    EXPECT_CONTAINS(outcome.err, DESTINATION " fails (ECONNREFUSED) after the sweep");
    EXPECT_EQ(outcome.status, 125);
}
