/* To signals, terminals and its caller, `run` is the command itself: with --supervise too. */
#include "tests/cli/shell.h"

static const char *const modes[] = {"retryshim run ", "retryshim run --supervise "};

#define FOR_EACH_MODE(run)                        \
    for (const char *const *mode = modes, *(run); \
         mode < modes + COUNT_OF(modes) && ((run) = *mode); mode++)

SANDBOXED_TEST(status_and_signal_are_the_commands)
{
    write_file("plain", "");
    FOR_EACH_MODE(run)
    {
        EXPECT_EQ(sh(text("%s sh -c 'exit 42'", run)).status, 42);
        EXPECT_EQ(sh(text("exec %s sh -c 'kill -USR1 $$'", run)).signal, SIGUSR1);
        EXPECT_REFUSAL(text("%s missing", run), 127, "cannot run 'missing'");
        EXPECT_REFUSAL(text("%s ./plain", run), 126, "Permission denied");
    }
}

static void expect_forwarded(const char *run, int number)
{
    unlink("ready");
    struct process process = start(
        text("exec %s bash -c 'trap \"exit 9\" %d; touch ready; while :; do sleep 0.05; done'", run,
             number));
    AWAIT(file_exists("ready"));
    MUST(kill(process.pid, number));
    EXPECT_EQ(finish_command(process).status, 9);
}

SANDBOXED_TEST(signals_are_forwarded)
{
    const int numbers[] = {SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGALRM, SIGRTMIN + 3};
    FOR_EACH_MODE(run)
    for (int i = 0; i < COUNT_OF(numbers); i++)
        expect_forwarded(run, numbers[i]);
}

SANDBOXED_TEST(command_inherits_the_callers_signals_and_descriptors)
{
    const char *caller = "exec 7</dev/null; env --ignore-signal=HUP,CHLD --block-signal=USR2";
    const char *probes[] = {"grep -E '^Sig(Blk|Ign)' /proc/self/status", "ls /proc/self/fd"};
    FOR_EACH_MODE(run)
    for (int i = 0; i < COUNT_OF(probes); i++)
        EXPECT_QUIET(text("%s %s %s", caller, run, probes[i]),
                     output_of(text("%s %s", caller, probes[i])));
}

SANDBOXED_TEST(command_reads_the_terminal_and_gets_one_interrupt)
{
    write_file("ask.py", "import signal\n"
                         "signal.pthread_sigmask(signal.SIG_BLOCK, [2])\n"
                         "print('got', input('name?\\n'))\n"
                         "print('stop?')\n"
                         "print('sender', signal.sigwaitinfo([2]).si_pid)\n"
                         "print('again', signal.sigtimedwait([2], 0.3))\n");
    FOR_EACH_MODE(run)
    {
        const char *screen = output_of(text(ON_A_TERMINAL "'me\\n,\\x03' %s python3 ask.py", run));
        EXPECT_CONTAINS(screen, "got me\n");
        EXPECT_CONTAINS(screen, "sender 0\nagain None\nstatus 0\n");
    }
}

SANDBOXED_TEST(job_can_be_stopped_and_resumed)
{
    FOR_EACH_MODE(run)
    {
        write_file("job", text("set -m; %s sh -c 'echo stop?; read x; echo got $x'\n"
                               "echo stopped $?; echo more?; fg >/dev/null",
                               run));
        const char *screen = output_of(ON_A_TERMINAL "'\\x1a,it\\n' bash job");
        EXPECT_CONTAINS(screen, "stopped 148\n");
        EXPECT_CONTAINS(screen, "got it\nstatus 0\n");
    }
}

SANDBOXED_TEST(first_process_of_a_container_reaps_and_reports)
{
    write_file("orphan", "pid=$(sh -c 'sleep 0.1 >/dev/null & echo $!')\n"
                         "while [ -e /proc/$pid ]; do sleep 0.05; done; kill $$");
    FOR_EACH_MODE(run)
    EXPECT_EQ(sh(text("unshare --pid --fork --mount-proc %s sh orphan", run)).status, 143);
}

SANDBOXED_TEST(exec_becomes_the_command)
{
    start_late_server(100);
    struct process process = start("exec retryshim run --exec sh -c 'echo $$; exec " KNOCK "'");
    struct outcome outcome = finish_command(process);
    EXPECT_TEXT(outcome.out, text("%d\n", process.pid));
    EXPECT_EQ(outcome.status, 0);
    EXPECT_CONTAINS(outcome.err, "nc: statistics");
}
