#include "tests/cli/shell.h"

static void expect_diagnosis(const char *line, int status, const char *cause, const char *remedy)
{
    in_case(line);
    struct outcome outcome = sh(line);
    EXPECT_CONTAINS(outcome.out, cause);
    EXPECT_CONTAINS(outcome.out, remedy);
    EXPECT_EQ(outcome.status, status);
}

SANDBOXED_TEST(programs_are_told_apart)
{
    expect_diagnosis("retryshim doctor curl", 0, "/usr/bin/curl\nThe library will load",
                     "LD_PRELOAD=/");
    expect_diagnosis("retryshim doctor busybox", 1, "statically linked", "--supervise");
    expect_diagnosis("retryshim doctor musl-static", 1, "statically linked", "--supervise");
    expect_diagnosis("retryshim doctor /sbin/ldconfig", 1, "statically linked", "--supervise");
    expect_diagnosis("retryshim doctor go-static", 1, "a static Go program", "--supervise");
    expect_diagnosis("retryshim doctor go-cgo", 1, "dynamically linked Go", "--supervise");
    expect_diagnosis("retryshim doctor musl-dynamic", 0, "will load", "with musl");
    expect_diagnosis("retryshim doctor retryshim", 0, "will load", "");
    expect_diagnosis("retryshim doctor missing", 1, "'missing' is not in PATH", "");
    expect_diagnosis("retryshim doctor /etc", 1, "Is a directory", "");
    expect_diagnosis("LD_PRELOAD=/typo/libretryshim.so retryshim doctor curl", 1,
                     "LD_PRELOAD names '/typo/libretryshim.so': No such file", "Correct the path");
}

SANDBOXED_TEST(foreign_and_broken_files_are_read_safely)
{
    output_of("cp /bin/true other; printf '\\50' | dd of=other bs=1 seek=18 conv=notrunc");
    expect_diagnosis("retryshim doctor ./other", 1, "built for 32-bit ARM", "make CC=");
    for (int size = 0; size < 1000; size += 37)
        EXPECT_EQ(
            sh(text("head -c %d /bin/true >other; exec retryshim doctor ./other", size)).signal, 0);
}

static void expect_script(const char *content, int status, const char *cause, const char *remedy)
{
    write_file("script", content);
    expect_diagnosis("chmod +x script; retryshim doctor ./script", status, cause, remedy);
}

SANDBOXED_TEST(scripts_are_followed_to_their_interpreter)
{
    expect_script("#!/bin/sh -e\n", 0, "./script, a script run by /bin/sh\n", "will load");
    expect_script("echo no first line\n", 0, "run by /bin/sh\n", "will load");
    expect_script("#! /usr/bin/env -S A=1 busybox sh\n", 1, "bin/busybox", "--supervise");
    expect_script("#!/bin/sh\r\n", 1, "'/bin/sh\\x0d' cannot be run", "carriage return");
    expect_script("#!/run/test/script\n", 1, "circle", "");
}

/* Outside the sandbox, which has one user, to whom setuid could give nothing. */
TEST(setuid_program_is_out_of_reach)
{
    expect_diagnosis(text("cd $BUILD; %s ./retryshim doctor /bin/su",
                          geteuid() == 0 ? "setpriv --reuid=65534" : ""),
                     1, "it is setuid", "Start it as a user");
}

SANDBOXED_TEST(own_setuid_program_gets_a_caveat)
{
    expect_diagnosis("install -m 4755 /bin/true mine; retryshim doctor ./mine", 0, "will load",
                     "setuid");
}

static void expect_process(const char *launcher, int status, const char *cause, const char *remedy)
{
    unlink("pid");
    start(text("%s sh -c 'echo $$ >pid; read x <fifo'", launcher));
    AWAIT(*read_file("pid"));
    expect_diagnosis("retryshim doctor $(cat pid) 2>&1", status, cause, remedy);
}

SANDBOXED_TEST(processes_are_told_apart)
{
    output_of("mkfifo fifo");
    expect_process(PRELOADED, 0, "The library is loaded: /", "");
    expect_process("", 1, "does not name libretryshim.so", "retryshim run");
    expect_process("LD_PRELOAD=/typo/libretryshim.so", 1, "'/typo/libretryshim.so'",
                   "absolute path");
    expect_process(PRELOADED "RETRY_DISABLE=1", 1, "RETRY_DISABLE is set", "Restart");
    expect_process(PRELOADED "RETRY_DEADLINE=5", 0, "'5' needs a unit", "Correct them");
    expect_process(PRELOADED "busybox", 1, "statically linked", "--supervise");
    expect_process("retryshim run --supervise busybox", 0, "Its connects are retried", "");
    EXPECT_REFUSAL("retryshim doctor 2000000000", 1, "there is no process");
}

SANDBOXED_TEST(go_process_is_not_reached_though_the_library_is_loaded)
{
    int listener = listen_on(LOOPBACK, PORT);
    struct process client = start("exec env " PRELOADED "go-cgo fetch http://" DESTINATION);
    EXPECT_EQ(poll_one(listener, POLLIN, PATIENCE_MS), POLLIN);
    expect_diagnosis(text("retryshim doctor %d", client.pid), 1, "Go program", "--supervise");
}

SANDBOXED_TEST(process_shows_the_policy_in_force)
{
    output_of("mkfifo fifo; mkdir its; echo 'chaos to=10.0.0.0/8,[::1]:80 fail=EIO' >its/rules");
    start("cd its; RETRY_ATTEMPTS=4 RETRY_CONFIG=rules " PRELOADED
          "RETRY_RULES='to=db:5432 program=sh,nc deadline=2m; program=curl rate=1' "
          "sh -c 'echo $$ >../pid; cd /; read x </run/test/fifo'");
    AWAIT(*read_file("pid"));
    const char *lines = squeezed(output_of("RETRY_ATTEMPTS=9 retryshim doctor $(cat pid)"));
    EXPECT_CONTAINS(lines, "Its policy for connect:\n attempts 4 RETRY_ATTEMPTS\n");
    EXPECT_CONTAINS(lines, " retry to=db:5432 program=sh,nc deadline=2m # RETRY_RULES, rule 1\n"
                           " chaos to=10.0.0.0/8,[::1]:80 fail=EIO # /run/test/its/rules:1\n");
}

SANDBOXED_TEST(host_is_tried)
{
    expect_diagnosis("retryshim doctor", 0, "This host can park", "");
    expect_diagnosis("unshare --net retryshim doctor curl", 0, "The host was not tried",
                     "unreachable");
}

SANDBOXED_TEST(policy_that_lists_the_allowed_ports_is_found_out)
{
    output_of("ip rule add pref 1 ipproto tcp dport 1-65534 lookup local && "
              "ip rule add pref 2 ipproto tcp prohibit && ip rule add pref 3 lookup local && "
              "ip rule del pref 0");
    expect_diagnosis("retryshim doctor curl", 1, "This host cannot park",
                     "port 0 of this host (Permission denied)");
}

SANDBOXED_TEST(process_is_judged_by_its_own_network)
{
    output_of("mkfifo fifo");
    expect_process(PRELOADED "unshare --net", 0, "The host was not tried", "");
}
