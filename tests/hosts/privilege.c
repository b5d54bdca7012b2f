/*
 * Whoever runs a privileged program does not get to configure the library in it. The loader ignores
 * LD_PRELOAD there, so the library comes from /etc/ld.so.preload, in a throwaway root.
 */
#include "tests/hosts/built.h"
#include "tests/support/check/sandbox.h"
#include "tests/support/leave_out.h"
#include "tests/support/network.h"
#include "tests/support/process.h"
#include "tests/support/sockets.h"

#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#define SETTINGS                                                                               \
    "RETRY_ATTEMPTS=1 RETRY_CONNECT_DEADLINE=0 RETRY_RULES=attempts=1 RETRY_CONFIG=/rules "    \
    "RETRY_CHAOS=fail=EACCES RETRY_HOOKS=/absent.so RETRY_LOG=/out/log RETRY_LOG_LEVEL=debug " \
    "RETRY_LOG_FORMAT=json RETRY_REPORT=/out/report.csv RETRY_STATE=/out/state RETRY_DELAY=bad "

static void make_root(void)
{
    must_run(text("umask 022 && mkdir root && cd root && mkdir etc usr && mkdir -m 777 out && "
                  "mount --rbind /usr usr && ln -s usr/lib usr/lib64 . && "
                  "echo 'retry attempts=1' >rules && echo /libretryshim.so >etc/ld.so.preload && "
                  "install '%s' '%s' .",
                  LIBRARY, CLIENT));
}

static void expect_defaults_despite(const char *settings, const char *enter)
{
    remove_rules("input");
    refuse_first(2, PORT);
    struct outcome outcome = run_command(text("%s %s /client " LOOPBACK, settings, enter));
    EXPECT_TEXT(outcome.out, "privileged\n");
    EXPECT_EQ(outcome.status, 0);
    EXPECT_CONTAINS(outcome.err, "client: statistics");
    EXPECT_LACKS(outcome.err, "RETRY_");
    EXPECT_TEXT(must_run("ls root/out"), "");
}

static void expect_settings_ignored(const char *grant, const char *enter)
{
    make_root();
    listen_on(LOOPBACK, PORT);
    EXPECT_EQ(run_command(text(SETTINGS "%s /client " LOOPBACK, enter)).status, 1);
    must_run("cd root/out && rm log report.csv state");

    must_run(text("cd root && %s", grant));
    expect_defaults_despite(SETTINGS, enter);
    expect_defaults_despite("RETRY_DISABLE=1 RETRY_STATS=off", enter);
}

SANDBOXED_TEST(program_with_a_capability_ignores_every_setting)
{
    expect_settings_ignored("setcap cap_net_bind_service=ep client",
                            AS_ORDINARY_USER "--root=root");
}

/* The usual sandbox has one user, and this needs two. */
TEST(setuid_program_ignores_every_setting)
{
    leave_out_if(unshare(CLONE_NEWNET | CLONE_NEWNS) != 0, "only root can have two users");
    MUST(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
    MUST(mount("tmpfs", "/run", "tmpfs", 0, "mode=755"));
    MUST(chdir("/run"));
    must_run("ip link set dev lo up");
    expect_settings_ignored("chown 60001 client && chmod u+s client",
                            "chroot --userspec=60002:60002 root");
}
