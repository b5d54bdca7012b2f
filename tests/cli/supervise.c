/* retryshim run --supervise. tests/programs puts real static and Go clients through it too. */
#include "tests/cli/supervised.h"

#include <seccomp.h>
#include <sys/syscall.h>

/* Python as a static program would be. */
#define WITHOUT_LIBRARY "env -u LD_PRELOAD " CONNECTS

static struct server *start_after_refusals(int count)
{
    refuse_first(count, PORT);
    return start_server((struct server_plan){0});
}

SANDBOXED_TEST(crowd_connects_once_each_while_a_healthy_server_is_served)
{
    struct server *healthy =
        start_server((struct server_plan){.ip = "127.0.0.3", .port = OTHER_PORT});
    struct process crowd =
        start(SUPERVISED "--deadline 50s go-static crowd " DESTINATION " 127.0.0.3:7001");
    await_refusal();
    int served = healthy->accepts;
    AWAIT(healthy->accepts > served + 100);
    struct server *late = start_server((struct server_plan){0});
    EXPECT_EQ(finish_command(crowd).status, 0);
    EXPECT_EQ(late->accepts, 200);
    EXPECT_ROW("connect", DESTINATION, "calls=200 recovered>100 failed=0 abandoned=0");
    EXPECT_ROW("connect", "127.0.0.3:7001", "succeeded>100 waited_ms=0");
}

SANDBOXED_TEST(silent_destination_delays_no_other)
{
    silence(OTHER_PORT);
    count_attempts(OTHER_PORT);
    start_after_refusals(3);
    output_of(SUPERVISED "sh -c 'busybox nc " LOOPBACK " 7001 & sleep 0.3; " STATIC_KNOCK
                         " && kill $!; wait'");
    EXPECT(attempts_seen(OTHER_PORT) > 0);
    EXPECT_ROW("connect", DESTINATION, "recovered=1 attempts=4");
}

SANDBOXED_TEST(preemption_opens_no_second_connection)
{
    struct server *server = start_after_refusals(5);
    output_of(SUPERVISED "go-static preempted " DESTINATION);
    EXPECT_EQ(server->accepts, 1);
    EXPECT_ROW("connect", DESTINATION, "calls=1 attempts=6 recovered=1");
}

SANDBOXED_TEST(preemption_does_not_restart_the_deadline)
{
    for (int i = 1; i <= 20; i++) {
        EXPECT_REFUSAL(SUPERVISED "--deadline 50ms go-static preempted " DESTINATION, 1, "refused");
        EXPECT_ROW("connect", DESTINATION, text("calls=%d failed=%d", i, i));
    }
}

SANDBOXED_TEST(stopped_program_goes_on_with_its_call)
{
    struct process run = start(SUPERVISED "sh -c 'echo $$ >pid; exec " STATIC_KNOCK "'");
    await_refusal();
    output_of("kill -STOP $(cat pid); sleep 0.5");
    struct server *server = start_server((struct server_plan){0});
    output_of("kill -CONT $(cat pid)");
    EXPECT_EQ(finish_command(run).status, 0);
    AWAIT(server->accepts == 1);
    EXPECT_ROW("connect", DESTINATION, "recovered=1");
}

SANDBOXED_TEST(options_survive)
{
    start_after_refusals(3);
    EXPECT_QUIET(SUPERVISED WITHOUT_LIBRARY "options", GREETING "\n");
    EXPECT_ROW("connect", DESTINATION, "attempts=4 recovered=1");
}

SANDBOXED_TEST(socket_that_failed_before_gets_a_full_segment_size)
{
    start_after_refusals(2);
    EXPECT_QUIET(SUPERVISED "--rules 'to=:7001 attempts=2' " WITHOUT_LIBRARY "reused",
                 "ECONNREFUSED True\n");
}

SANDBOXED_TEST(child_with_the_library_is_not_retried_twice)
{
    count_attempts(PORT);
    EXPECT_QUIET(SUPERVISED "--attempts 3 " CONNECTS "plain", "ECONNREFUSED\n");
    EXPECT_EQ(attempts_seen(PORT), 3);
    EXPECT_ROW("connect", DESTINATION, "calls=1 attempts=3");
}

SANDBOXED_TEST(child_with_the_library_is_not_held)
{
    EXPECT_QUIET(SUPERVISED "--deadline 1h " CONNECTS "nonblocking", "EINPROGRESS\n");
}

SANDBOXED_TEST(child_with_the_library_connects_under_a_fast_timer)
{
    start_acceptor("", LOOPBACK);
    EXPECT_QUIET(CONNECTS "under_a_timer", "0\n");
    EXPECT_QUIET(SUPERVISED CONNECTS "under_a_timer", "0\n");
}

SANDBOXED_TEST(write_of_a_child_with_the_library_gets_faults)
{
    start_server((struct server_plan){0});
    EXPECT_QUIET(SUPERVISED "--chaos 'call=send fail=EPIPE' " CONNECTS "writes", "EPIPE\n");
}

SANDBOXED_TEST(connect_that_bypasses_a_loaded_library_is_retried_once)
{
    count_attempts(PORT);
    EXPECT_QUIET(text(SUPERVISED "--attempts 3 " CONNECTS "by_system_call %d", SYS_connect),
                 "ECONNREFUSED\n");
    EXPECT_REFUSAL(SUPERVISED "--attempts 3 go-cgo fetch http://" DESTINATION, 1, "refused");
    EXPECT_EQ(attempts_seen(PORT), 6);
}

SANDBOXED_TEST(connect_of_another_preloaded_library_is_not_skipped)
{
    count_attempts(OTHER_PORT);
    output_of("cc -shared -fPIC -o libproxy.so $SOURCE/tests/cli/clients/preloads/proxy.c");
    EXPECT_QUIET(SUPERVISED "--attempts 3 sh -c 'LD_PRELOAD=$LD_PRELOAD:./libproxy.so " CONNECTS
                            "plain'",
                 "ECONNREFUSED\n");
    EXPECT_EQ(attempts_seen(OTHER_PORT), 3);
}

SANDBOXED_TEST(rules_breaker_log_and_table_apply)
{
    struct outcome outcome =
        sh("retryshim run --supervise --rules 'attempts=9; program=busybox to=:7000 attempts=2' "
           "--expect calls=4,attempts=7 sh -c 'for i in 1 2 3 4; do " STATIC_KNOCK "; done; true'");
    EXPECT_EQ(outcome.status, 0);
    EXPECT_EQ(count_occurrences(outcome.err, "gave up after 2 attempts"), 3);
    EXPECT_EQ(count_occurrences(outcome.err, "statistics"), 1);
    EXPECT_CONTAINS(outcome.err, "the breaker has paused retries");
}

SANDBOXED_TEST(faults_strike_and_never_reach_the_server)
{
    struct server *server = start_server((struct server_plan){0});
    EXPECT_REFUSAL(SUPERVISED "--attempts 1 --chaos fail=EHOSTUNREACH " STATIC_KNOCK, 1,
                   "No route");
    EXPECT_REFUSAL(SUPERVISED "--attempts 1 --attempt-timeout 50ms --chaos fail=hang " STATIC_KNOCK,
                   1, "timed out");
    output_of(SUPERVISED "--chaos 'fail=ECONNREFUSED latency=5ms first=2' " STATIC_KNOCK);
    EXPECT_ROW("connect", DESTINATION, "injected=4 failed=2 recovered=1");
    AWAIT(server->accepts == 1);
    EXPECT_EQ(kernel_count("Tcp", "PassiveOpens"), 1);
}

SANDBOXED_TEST(ipv6_loopback_is_retried)
{
    EXPECT_QUIET(SUPERVISED "--attempts 3 " WITHOUT_LIBRARY "ipv6", "ECONNREFUSED\n");
    EXPECT_ROW("connect", "[::1]:7000", "attempts=3");
}

SANDBOXED_TEST(other_connects_get_the_kernels_own_answer)
{
    const char *ways[] = {"nonblocking", "mistakes", "datagram", "own_descriptors", "fast_open"};
    start_server((struct server_plan){0});
    for (int i = 0; i < COUNT_OF(ways); i++)
        EXPECT_QUIET(text(SUPERVISED WITHOUT_LIBRARY "%s", ways[i]),
                     output_of(text(WITHOUT_LIBRARY "%s", ways[i])));
    EXPECT_CONTAINS(output_of(SUPERVISED WITHOUT_LIBRARY "unix missing"), "ENOENT");
    EXPECT_ROW("connect", NULL, "calls=2 succeeded=2");
}

SANDBOXED_TEST(silent_handshake_is_handed_back)
{
    silence(PORT);
    EXPECT_QUIET(SUPERVISED WITHOUT_LIBRARY "send_timeout", "EINPROGRESS\n");
    EXPECT_QUIET(SUPERVISED "--deadline 100ms " WITHOUT_LIBRARY "nonblocking", "EINPROGRESS\n");
    EXPECT_ROW("connect", DESTINATION, "calls=2 abandoned=2");
}

SANDBOXED_TEST(held_handshakes_cannot_use_up_the_supervisors_descriptors)
{
    silence(PORT);
    output_of("ulimit -n 32; " SUPERVISED "--attempts 2 --attempt-timeout 1s sh -c 'for i in $(seq "
              "40); do " STATIC_KNOCK " & done; wait'");
    EXPECT_ROW("connect", DESTINATION, "calls=40 failed=40 last_error=ETIMEDOUT");
}

SANDBOXED_TEST(named_unix_path_is_awaited_and_the_server_sees_the_program)
{
    const char *client = SUPERVISED
        "--rules to=unix:db --log-level info --log log sh -c 'cd sub; exec " WITHOUT_LIBRARY
        "unix db'";
    struct process run = start(text("mkdir sub; %s", client));
    AWAIT(strstr(read_file("log"), "ENOENT"));
    const char *peers = output_of(WITHOUT_LIBRARY "unix_server sub/db");
    EXPECT_TEXT(finish_command(run).out, text("connected %s", peers));
    EXPECT_CONTAINS(output_of(text("export RETRY_ATTEMPTS=2; %s", client)), "ECONNREFUSED");
    EXPECT_ROW("connect", "unix:db", "recovered=1 failed=1");
}

SANDBOXED_TEST(unix_path_in_another_namespace_goes_straight_through)
{
    EXPECT_CONTAINS(
        output_of(SUPERVISED "--rules to=unix:db unshare -rm " WITHOUT_LIBRARY "unix db"),
        "ENOENT");
    EXPECT_EQ(report_rows("connect", NULL), 0);
}

SANDBOXED_TEST(connect_stays_in_the_programs_network)
{
    struct server *server = start_server((struct server_plan){0});
    EXPECT_QUIET(SUPERVISED "--attempts 2 unshare -rn " WITHOUT_LIBRARY "plain", "ENETUNREACH\n");
    EXPECT_EQ(server->accepts, 0);
}

/* Where the kernel's Landlock does not cover TCP, both ways connect. */
SANDBOXED_TEST(landlock_still_binds_and_others_are_still_retried)
{
    start_server((struct server_plan){0});
    EXPECT_QUIET(SUPERVISED "--chaos 'fail=ECONNREFUSED first=1' sh -c '" WITHOUT_LIBRARY
                            "landlocked; " STATIC_KNOCK "'",
                 output_of(WITHOUT_LIBRARY "landlocked"));
    EXPECT_ROW("connect", DESTINATION, "calls=1 recovered=1");
}

SANDBOXED_TEST(interrupted_call_is_never_taken_for_connected)
{
    const char *outcome = output_of(SUPERVISED "--deadline 1h " WITHOUT_LIBRARY "interrupted");
    EXPECT(strcmp(outcome, "ECONNREFUSED\n") == 0 || strcmp(outcome, "ETIMEDOUT\n") == 0);
    EXPECT_ROW("connect", DESTINATION, "calls=1 abandoned=1");
}

SANDBOXED_TEST(call_that_is_interrupted_unseen_is_never_taken_for_connected)
{
    start_acceptor("", LOOPBACK);
    const char *out = output_of(SUPERVISED "interrupted");
    EXPECT(figure(out, "ok") > 0 && figure(out, "interrupted") > 0);
    EXPECT_EQ(figure(out, "false success"), 0);
}

SANDBOXED_TEST(target_that_dies_is_dropped)
{
    struct process run = start("mkfifo go; " SUPERVISED "sh -c '" STATIC_KNOCK " & read x <go; "
                               "kill -KILL $!; wait; touch dead; read x <go'");
    await_refusal();
    output_of("echo >go");
    AWAIT(file_exists("dead"));
    struct server *server = start_server((struct server_plan){0});
    output_of("sleep 0.5; echo >go");
    EXPECT_EQ(finish_command(run).status, 0);
    EXPECT_EQ(server->accepts, 0);
    EXPECT_ROW("connect", DESTINATION, "calls=1 abandoned=1");
}

#define LATER_KNOCK "read x <go; " STATIC_KNOCK "; echo $? >result"

static void expect_later_knock_is_retried(void)
{
    start_after_refusals(2);
    output_of("echo >go");
    AWAIT(*read_file("result"));
    EXPECT_TEXT(read_file("result"), "0\n");
    /* The supervisor writes its report as it ends. */
    AWAIT(strstr(read_file(REPORT_FILE), "ECONNREFUSED"));
    EXPECT_ROW("connect", DESTINATION, "attempts=3 recovered=1");
}

SANDBOXED_TEST(descendant_that_outlives_the_command_is_still_served)
{
    EXPECT_QUIET("mkfifo go; " SUPERVISED "sh -c '(" LATER_KNOCK ") >/dev/null 2>&1 &' 2>&1 | cat",
                 "");
    expect_later_knock_is_retried();
}

SANDBOXED_TEST(command_is_still_served_after_run_is_killed)
{
    struct process run =
        start("mkfifo go; exec " SUPERVISED "sh -c 'touch started; " LATER_KNOCK "'");
    AWAIT(file_exists("started"));
    MUST(kill(run.pid, SIGKILL));
    finish_command(run);
    expect_later_knock_is_retried();
}

static void forbid(const char *system_call, uint32_t action)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    MUST(seccomp_rule_add(filter, action, seccomp_syscall_resolve_name(system_call), 0));
    MUST(seccomp_load(filter));
    seccomp_release(filter);
}

/* Filters add up, so these go from the last that the supervisor tries to the first. */
SANDBOXED_TEST(what_a_container_forbids_is_named_before_the_command_starts)
{
    const char *calls[] = {"process_vm_writev", "process_vm_readv", "kcmp",
                           "pidfd_getfd",       "pidfd_open",       "seccomp"};
    EXPECT_REFUSAL(SUPERVISED "retryshim run --supervise touch ran", 125, "supervisor already");
    for (int i = 0; i < COUNT_OF(calls); i++) {
        forbid(calls[i], SCMP_ACT_ERRNO(EPERM));
        EXPECT_REFUSAL(SUPERVISED "touch ran", 125, calls[i]);
    }
    EXPECT(!file_exists("ran"));
}

/* As systemd's SystemCallFilter=@system-service does. */
SANDBOXED_TEST(call_that_a_filter_would_kill_for_is_named)
{
    forbid("pidfd_getfd", SCMP_ACT_KILL_PROCESS);
    EXPECT_REFUSAL(SUPERVISED "touch ran", 125, "SystemCallFilter=pidfd_getfd");
    forbid("seccomp", SCMP_ACT_KILL_PROCESS);
    EXPECT_REFUSAL(SUPERVISED "touch ran", 125, "forbids seccomp");
    EXPECT(!file_exists("ran"));
}
