/* run --expect never passes on counts that it knows to be incomplete. */
#include "tests/cli/shell.h"

#define EXPECTING "retryshim run --attempts 1 --expect "
#define PYTHON "python3 -c 'import os, signal, socket, subprocess\n"
#define CONNECT "socket.socket().connect_ex((\"127.0.0.1\", 7000))\n"
#define DIE "os.kill(os.getpid(), signal.SIGKILL)"

SANDBOXED_TEST(child_that_loses_its_variables_fails_the_run)
{
    static const char *const cases[][2] = {
        {"env -i true", "true was started without the library"},
        {"env -u LD_PRELOAD true", "true was started without the library"},
        {"env LD_PRELOAD=libm.so.6 true", "true was started without the library"},
        {"env -u RETRYSHIM_TREE_STATE true", "true was started without RETRYSHIM_TREE_STATE"},
        {PYTHON "subprocess.run([\"/bin/true\"], env={})'", "true was started without"},
        {PYTHON "os.posix_spawn(\"/bin/true\", [\"true\"], {})'", "true was started without"},
        {PYTHON "os.environ.clear(); os.system(\"true\")'", "sh was started without"},
        {"retryshim run env -i true", "true was started without the library"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        EXPECT_REFUSAL(text(EXPECTING "failed=0 %s", cases[i][0]), 1,
                       text("counts are missing: %s", cases[i][1]));
    EXPECT_QUIET("retryshim run sh -c 'env -i true'", "");
}

SANDBOXED_TEST(command_out_of_reach_fails_the_run_unless_it_is_supervised)
{
    EXPECT_REFUSAL(EXPECTING "failed=0 busybox true", 1, "counts are missing: busybox");
    EXPECT_REFUSAL("RETRY_DISABLE=1 " EXPECTING "failed=0 true", 1, "counts are missing: true");
    EXPECT_QUIET(EXPECTING "failed=1 --supervise sh -c '! env -i " KNOCK "'", "");
}

SANDBOXED_TEST(program_that_never_started_has_no_counts_to_miss)
{
    EXPECT_QUIET(EXPECTING "calls=0 sh -c '! env -i /absent 2>/dev/null'", "");
    EXPECT_QUIET(EXPECTING "calls=0 " PYTHON "try: os.posix_spawn(\"/absent\", [\"a\"], {})\n"
                           "except OSError: pass'",
                 "");
}

SANDBOXED_TEST(full_disk_is_avoided_or_else_owned_up_to)
{
    output_of("mkdir disk; mount -t tmpfs -o size=2m none disk");
    EXPECT_REFUSAL("TMPDIR=$PWD/disk " EXPECTING "failed=0 sh -c "
                   "'cat /dev/zero >disk/filler 2>/dev/null; ! " KNOCK "'",
                   1, "counts are missing: nc could not write them");
    EXPECT_QUIET("TMPDIR=$PWD/disk " EXPECTING "failed=1 sh -c '! " KNOCK "'", "");
}

SANDBOXED_TEST(child_that_cannot_reach_the_file_fails_the_run)
{
    const char *complaint = "counts are missing: python3 could not write them";
    EXPECT_REFUSAL("mkdir jail; " EXPECTING "failed=0 " PYTHON "os.chroot(\"jail\")\n" CONNECT "'",
                   1, complaint);
    EXPECT_REFUSAL(EXPECTING "failed=0 prlimit --fsize=0 " PYTHON CONNECT "'", 1, complaint);
}

SANDBOXED_TEST(emptied_file_fails_the_run)
{
    EXPECT_REFUSAL(EXPECTING "failed=0 sh -c '" KNOCK "; : >$RETRYSHIM_TREE_STATE'", 1,
                   "counts are missing: their file");
}

SANDBOXED_TEST(killed_child_has_handed_in_its_failures)
{
    write_file("child", PYTHON CONNECT CONNECT DIE "'; true");
    EXPECT_REFUSAL(EXPECTING "failed=0 sh child", 1, "expected failed=0, but failed=2");
}

SANDBOXED_TEST(killed_child_fails_only_the_claims_that_it_leaves_open)
{
    start_server((struct server_plan){0});
    write_file("child", PYTHON CONNECT CONNECT DIE "'; true");
    output_of(EXPECTING "'failed=0,calls>0' sh child");
    EXPECT_REFUSAL(EXPECTING "'calls<2' sh child", 1, "counts are missing: python3 was killed");
}

SANDBOXED_TEST(killed_inner_run_fails_the_outer)
{
    write_file("inner", "retryshim run sh -c '" KNOCK "; kill -KILL $PPID'; true");
    EXPECT_REFUSAL(EXPECTING "failed=0 sh inner", 1, "counts are missing: an inner retryshim run");
}
