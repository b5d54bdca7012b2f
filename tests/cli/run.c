/* retryshim run: its settings, its table and --expect. */
#include "tests/cli/shell.h"

#define ONE_FAULT "--chaos 'fail=ECONNREFUSED first=1' "
#define NO_TEMPORARY_FILES "! ls -d retryshim.* 2>/dev/null"

SANDBOXED_TEST(late_server_is_reached_and_summed_up)
{
    struct server *server = start_late_server(300);
    struct outcome outcome = sh("retryshim run --deadline 30s " KNOCK);
    EXPECT_EQ(outcome.status, 0);
    EXPECT_EQ(count_occurrences(outcome.err, "nc: statistics\n"), 1);
    EXPECT_CONTAINS(squeezed(outcome.err), "connect " DESTINATION " 1 ");
    AWAIT(server->accepts == 1);
}

SANDBOXED_TEST(healthy_run_is_silent_and_leaves_nothing)
{
    start_server((struct server_plan){0});
    EXPECT_QUIET("retryshim run nc -z localhost 7000; " NO_TEMPORARY_FILES, "");
    EXPECT_QUIET("retryshim run --stats always true", "");
    EXPECT_CONTAINS(sh("retryshim run --stats always " KNOCK).err, "statistics");
    EXPECT_QUIET("retryshim run --stats off " ONE_FAULT KNOCK, "");
}

SANDBOXED_TEST(two_hundred_curls_cost_three_deadlines_and_one_table)
{
    write_file("batch", "for i in $(seq 200); do curl -s http://" DESTINATION "/; done; true");
    struct outcome outcome =
        sh("retryshim run --deadline 1s --expect 'calls=200,failed=200,waited_ms<=3300' sh batch");
    EXPECT_EQ(outcome.status, 0);
    EXPECT_EQ(count_occurrences(outcome.err, "statistics"), 1);
    EXPECT_EQ(count_occurrences(outcome.err, "gave up"), 3);
}

SANDBOXED_TEST(retries_that_had_ended_are_printed_after_sigkill)
{
    start_server((struct server_plan){0});
    struct outcome outcome = sh("exec retryshim run --ready off --log-format json " ONE_FAULT
                                "bash -c 'exec 3<>/dev/tcp/127.0.0.1/7000; kill -KILL $$'");
    EXPECT_EQ(outcome.signal, SIGKILL);
    EXPECT_CONTAINS(outcome.err, "\"calls\":1,\"attempts\":2,\"succeeded\":0,\"recovered\":1,");
}

SANDBOXED_TEST(table_goes_where_the_log_goes)
{
    start_server((struct server_plan){0});
    EXPECT_QUIET("retryshim run --log log " ONE_FAULT KNOCK, "");
    EXPECT_EQ(count_occurrences(read_file("log"), "statistics"), 1);
}

SANDBOXED_TEST(flags_end_at_the_command_and_rules_add_up)
{
    EXPECT_QUIET("retryshim run echo --deadline --help", "--deadline --help\n");
    EXPECT_QUIET("RETRY_RULES=rate=1 retryshim run --rules 'rate=2 # two' --rules=rate=3 -- "
                 "retryshim explain --call connect db | grep '^  rate' | xargs",
                 "rate 3 --rules, rule 2\n");
}

SANDBOXED_TEST(program_sees_its_own_variables_as_they_were)
{
    EXPECT_QUIET("RETRY_DELAY=2 RETRY_LOG=own RETRY_MAX_RETRIES=3 retryshim run --delay 1ms "
                 "--attempts 2 env | grep ^RETRY_ | sort",
                 "RETRY_DELAY=2\nRETRY_LOG=own\nRETRY_MAX_RETRIES=3\n");
    EXPECT_REFUSAL("RETRY_DELAY=2 retryshim run true", 0, "RETRY_DELAY: '2' needs a unit");
    EXPECT_REFUSAL("RETRYSHIM_DELAY=2 retryshim run true", 0, "RETRYSHIM_DELAY: '2' needs a unit");
    EXPECT_REFUSAL("RETRY_MAX_RETRIES=3 retryshim run --attempts 2 " KNOCK, 1, "RETRY_ATTEMPTS?");
}

static void expect_attempts(const char *before, const char *flags, const char *inside, int count)
{
    output_of(text("%s retryshim run %s --expect attempts=%d sh -c '! %s " KNOCK "'", before, flags,
                   count, inside));
}

SANDBOXED_TEST(flags_and_variables_combine)
{
    expect_attempts("RETRY_ATTEMPTS=3", "--delay 1ms", "", 3);
    expect_attempts("RETRY_ATTEMPTS=3", "--attempts 2", "", 2);
    expect_attempts("RETRYSHIM_ATTEMPTS=3", "--attempts 2", "", 2);
    expect_attempts("RETRY_CONNECT_ATTEMPTS=3", "--attempts 2", "", 3);
    expect_attempts("RETRY_ATTEMPTS=3", "--attempts 2", "RETRY_ATTEMPTS=4", 4);
    expect_attempts("RETRY_CONNECT_ATTEMPTS=3", "--connect-attempts= --attempts 2", "", 2);
    expect_attempts("RETRY_CONNECT_ATTEMPTS=3 RETRYSHIM_ATTEMPTS=4 RETRY_LOG=own", "", "", 4);
    EXPECT(!file_exists("own"));
}

SANDBOXED_TEST(bad_settings_are_refused_before_the_command_starts)
{
    static const char *const cases[][2] = {
        {"retryshim run --deadline 5", "--deadline: '5' needs a unit: write 5s or 5ms"},
        {"retryshim run --timeout=5s", "--timeout is not a flag; did you mean --deadline?"},
        {"retryshim run --conect-delay 1s", "did you mean --connect-delay?"},
        {"retryshim run --supervize", "did you mean --supervise?"},
        {"retryshim run -z", "-z is not a flag"},
        {"retryshim run --exec=1", "--exec takes no value"},
        {"retryshim run --rules 'too=db'", "--rules, rule 1: 'too' is not a key"},
        {"RETRY_RULES=too=db retryshim run", "RETRY_RULES, rule 1: 'too' is not a key"},
        {"echo retry rate=0 >bad; retryshim run --config bad", "bad:1"},
        {"retryshim run --expect 'lost=0'", "--expect: 'lost=0' is not valid"},
        {"retryshim run --expect injected", "in quotes"},
        {"retryshim run --exec --expect failed=0", "cannot go with --exec"},
        {"retryshim run --exec --supervise", "cannot go with --exec"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        EXPECT_REFUSAL(text("%s touch ran", cases[i][0]), 125, cases[i][1]);
    EXPECT(!file_exists("ran"));
    EXPECT_REFUSAL("retryshim run", 125, "usage");
    EXPECT_REFUSAL("retryshim run --deadline", 125, "--deadline needs a value");
    EXPECT_QUIET("RETRY_OF_MY_OWN=1 retryshim run --config arrives-later true", "");
}

SANDBOXED_TEST(other_preloads_are_kept_and_ours_is_not_doubled)
{
    const char *expected = output_of("echo libm.so.6:$(retryshim run printenv LD_PRELOAD)");
    output_of("test \"$(retryshim run printenv LD_PRELOAD)\" -ef $BUILD/libretryshim.so");
    EXPECT_QUIET("LD_PRELOAD=libm.so.6 retryshim run printenv LD_PRELOAD", expected);
    EXPECT_QUIET("cp $BUILD/libretryshim.so .; LD_PRELOAD='./libretryshim.so libm.so.6' "
                 "retryshim run printenv LD_PRELOAD",
                 expected);
}

#ifdef __x86_64__
/* libc is a program too, and prints its version. */
SANDBOXED_TEST(child_of_32_bits_is_not_disturbed)
{
    EXPECT_QUIET("retryshim run sh -c '/lib32/libc.so.6 | grep -c \"^GNU C Library\"'", "1\n");
}
#endif

SANDBOXED_TEST(library_is_never_taken_from_the_current_directory)
{
    output_of("mkdir bin 'a b'; cp $BUILD/retryshim bin; cp $BUILD/libretryshim.so .");
    EXPECT_REFUSAL("bin/retryshim run true", 125, "cannot find libretryshim.so in '/run/test/bin'");
    EXPECT_QUIET("ln -s $BUILD/retryshim link; ./link run true", "");
    EXPECT_REFUSAL("cp bin/retryshim *.so 'a b'; 'a b/retryshim' run true", 125, "has a space");
}

SANDBOXED_TEST(relative_paths_hold_in_other_directories)
{
    EXPECT_QUIET(
        "touch hook.so; RETRY_STATE=s retryshim run --report r.csv --config c --log l "
        "--hooks ./hook.so:libh.so printenv RETRYSHIM_RUN_STATE RETRYSHIM_RUN_REPORT "
        "RETRYSHIM_RUN_CONFIG RETRYSHIM_RUN_LOG RETRYSHIM_RUN_HOOKS",
        "/run/test/s\n/run/test/r.csv\n/run/test/c\n/run/test/l\n/run/test/hook.so:libh.so\n");
}

SANDBOXED_TEST(command_that_cannot_be_preloaded_still_runs_with_a_warning)
{
    EXPECT_REFUSAL("retryshim run busybox true", 0, "statically linked");
    EXPECT_REFUSAL("retryshim run go-cgo nothing", 0, "--supervise");
    EXPECT_QUIET("retryshim run --supervise busybox true", "");
}

SANDBOXED_TEST(musl_command_is_retried)
{
    count_attempts(PORT);
    EXPECT_LACKS(sh("retryshim run --attempts 3 musl-dynamic " LOOPBACK " 7000").err, "no retries");
    EXPECT_EQ(attempts_seen(PORT), 3);
}

SANDBOXED_TEST(launcher_that_drops_the_preload_is_named)
{
    output_of("cp /bin/true sudo; cp /bin/true su");
    EXPECT_REFUSAL("retryshim run ./sudo -u app curl", 0, "it drops LD_PRELOAD");
    EXPECT_REFUSAL("retryshim run ./su - app", 0, "`sudo retryshim run COMMAND`");
    EXPECT_REFUSAL("retryshim run env -i true", 0, "-i drops LD_PRELOAD");
    EXPECT_QUIET("retryshim run ./su app; retryshim run ./sudo retryshim run curl", "");
    EXPECT_QUIET("retryshim run env true -i", "");
}

SANDBOXED_TEST(program_built_with_asan_starts)
{
    write_file("a.c", "int main(void) { return 7; }\n#ifdef OWN\n"
                      "const char *__asan_default_options(void) { return \"\"; }\n#endif\n");
    output_of("gcc -fsanitize=address -o plain a.c; gcc -fsanitize=address -DOWN -o own a.c");
    setenv("ASAN_OPTIONS", "detect_leaks=0", true);
    EXPECT_EQ(sh("retryshim run ./own").status, 7);
    EXPECT_EQ(sh("retryshim run sh -c ./plain").status, 7);
    EXPECT_EQ(sh(PRELOADED "./plain").status, 7);
    EXPECT_QUIET("retryshim run printenv ASAN_OPTIONS", "detect_leaks=0\n");
}

SANDBOXED_TEST(expectations_judge_a_command_that_succeeded)
{
    start_server((struct server_plan){0});
    output_of("retryshim run " ONE_FAULT "--expect 'injected>0, failed = 0,attempts>=2,calls<2,"
              "recovered==1,succeeded!=1' " KNOCK);
    EXPECT_REFUSAL("retryshim run --expect 'injected>0,failed=0' " KNOCK, 1,
                   "expected injected>0, but injected=0");
    EXPECT_EQ(sh("retryshim run --expect 'injected>0' sh -c 'exit 7'").status, 7);
    EXPECT_REFUSAL("retryshim run --expect failed=0 sh -c 'rm $RETRYSHIM_TREE_STATE'", 125,
                   "the totals are lost");
}

SANDBOXED_TEST(expectations_fail_for_a_command_that_is_out_of_reach)
{
    EXPECT_REFUSAL("retryshim run --expect failed=0 busybox true", 1, "missing");
    EXPECT_REFUSAL("retryshim run --disable --expect failed=0 true", 1, "missing");
    EXPECT_QUIET("retryshim run --supervise --expect failed=0 sh -c 'busybox true; env -i true'",
                 "");
}

SANDBOXED_TEST(users_state_is_honoured_while_the_totals_are_this_runs)
{
    output_of("retryshim run --state state --attempts 2 --expect calls=3,attempts=6 "
              "sh -c '" KNOCK ";" KNOCK ";" KNOCK "; true'");
    /* The first knock is a stranger's, and both find the pause of the run before. */
    sh("RETRY_STATE=state RETRY_ATTEMPTS=2 " PRELOADED KNOCK);
    output_of("retryshim run --state state --attempts 2 --expect calls=1,attempts=1 sh -c '" KNOCK
              "; true'");
    load_rows_of("state");
    EXPECT_ROW("connect", DESTINATION, "calls=5 attempts=8");
}

SANDBOXED_TEST(tree_shares_a_breaker_though_the_users_state_is_unusable)
{
    output_of("echo precious >state; retryshim run --state state --attempts 2 --breaker 1 "
              "--expect calls=2,attempts=3 sh -c '" KNOCK ";" KNOCK "; true'");
    EXPECT_TEXT(read_file("state"), "precious\n");
}

SANDBOXED_TEST(inner_run_hands_its_totals_to_the_outer)
{
    start_server((struct server_plan){0});
    struct outcome outcome = sh("retryshim run --expect calls=2,injected=1 sh -c \"" KNOCK
                                " && retryshim run --expect calls=1 " ONE_FAULT KNOCK "\"");
    EXPECT_EQ(outcome.status, 0);
    EXPECT_EQ(count_occurrences(outcome.err, "statistics"), 1);
}

SANDBOXED_TEST(run_within_an_ended_run_prints_its_own_table)
{
    output_of("retryshim run sh -c 'export -p >inherited'");
    EXPECT_REFUSAL(". ./inherited; retryshim run --attempts 2 " KNOCK, 1, "statistics");
}

SANDBOXED_TEST(descendant_that_outlives_the_run_is_silent_and_leaves_nothing)
{
    start_server((struct server_plan){0});
    EXPECT_QUIET("mkfifo go; { retryshim run sh -c '(read x <go; " KNOCK " && echo reached) &'; "
                 "echo >go; } | cat; " NO_TEMPORARY_FILES,
                 "reached\n");
}

SANDBOXED_TEST(run_that_is_killed_leaves_nothing)
{
    struct process run = start("exec setsid retryshim run sh -c 'touch started; exec sleep 60'");
    AWAIT(file_exists("started"));
    /* The janitor is the one child in a process group of its own. */
    AWAIT(count_occurrences(output_of(text("ps -o pgid= --ppid %d | uniq", run.pid)), "\n") == 2);
    EXPECT(sh(NO_TEMPORARY_FILES).status != 0);
    MUST(kill(-run.pid, SIGKILL));
    finish_command(run);
    AWAIT(sh(NO_TEMPORARY_FILES).status == 0);
}

#define SHOW_MODES \
    "retryshim run sh -c 'stat -c %a ${RETRYSHIM_TREE_STATE%/*} $RETRYSHIM_TREE_STATE'"

SANDBOXED_TEST(trees_state_is_private_or_has_a_secret_name)
{
    EXPECT_QUIET(AS_ORDINARY_USER SHOW_MODES, "700\n600\n");
    EXPECT_QUIET(SHOW_MODES, "711\n666\n");
    EXPECT_QUIET("TMPDIR=/missing retryshim run true", "");
}

/* Outside the sandbox, which has one user. Only root can become another; others just lose theirs.
 */
TEST(command_that_changes_user_is_still_counted)
{
    const char *change =
        geteuid() == 0 ? "setpriv --reuid=65534 --regid=65534 --clear-groups" : "unshare --user";
    EXPECT_QUIET(
        text("copy=$(mktemp -d /tmp/copy.XXXXXX); trap 'rm -r $copy' EXIT; chmod 755 $copy; "
             "install $BUILD/retryshim $BUILD/libretryshim.so $copy; "
             "TMPDIR=/tmp unshare --net %s $copy/retryshim run --attempts 1 --expect failed=1 "
             "%s sh -c '! " KNOCK "'",
             geteuid() == 0 ? "" : "--map-root-user", change),
        "");
}
