#include "tests/support/check/sandbox.h"

#include "tests/support/expect.h"
#include "tests/support/process.h"

#include <fnmatch.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

/* A test may write to these in place; it changes only its own copy. */
static const struct {
    const char *name;
    const char *content;
} system_files[] = {
    {"hosts", "::1 localhost\n127.0.0.1 localhost\n"},
    {"resolv.conf", "nameserver 127.0.0.1\nsearch .\noptions timeout:1 attempts:1\n"},
    {"nsswitch.conf", "hosts: files dns\n"},
    {"passwd", "root:x:0:0::" TEST_DIRECTORY ":/bin/sh\n"
               "tester:x:1000:1000::" TEST_DIRECTORY ":/bin/sh\n"},
    {"group", "root:x:0:\ntester:x:1000:\n"},
};

static void require_namespaces(int result)
{
    if (result != 0)
        FAIL("cannot make a private network (%s). The tests need user namespaces: set the sysctls "
             "user.max_user_namespaces above 0, kernel.unprivileged_userns_clone=1 (Debian) and "
             "kernel.apparmor_restrict_unprivileged_userns=0 (Ubuntu); a container needs "
             "--privileged",
             strerror(errno));
}

static void enter_namespaces(void)
{
    const char *user_map = text("0 %u 1", geteuid());
    const char *group_map = text("0 %u 1", getegid());
    require_namespaces(unshare(CLONE_NEWUSER));
    /* AppArmor allows the first step and withholds the capabilities that this one needs. */
    require_namespaces(unshare(CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWIPC));
    write_file("/proc/self/setgroups", "deny");
    write_file("/proc/self/uid_map", user_map);
    write_file("/proc/self/gid_map", group_map);
    require_namespaces(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
}

static void replace_system_file(const char *name, const char *content)
{
    const char *original = text("/etc/%s", name);
    const char *copy = text("/run/%s.copy", name);
    write_file(copy, content);
    /* resolv.conf is often a link into /run, which is empty now. */
    if (!file_exists(original))
        must_run(text("install -D /dev/null \"$(realpath -m %s)\"", original));
    MUST(mount(copy, original, NULL, MS_BIND, NULL));
}

static void replace_files(void)
{
    MUST(mount("tmpfs", "/run", "tmpfs", 0, "mode=755"));
    MUST(mount("tmpfs", "/dev/shm", "tmpfs", 0, NULL));
    MUST(mkdir(TEST_DIRECTORY, 0755));
    MUST(chdir(TEST_DIRECTORY));
    for (int i = 0; i < COUNT_OF(system_files); i++)
        replace_system_file(system_files[i].name, system_files[i].content);
}

static void unset_matching(const char *pattern)
{
    for (char **entry = environ; *entry;) {
        const char *name = text("%.*s", (int)strcspn(*entry, "="), *entry);
        if (fnmatch(pattern, name, FNM_CASEFOLD) != 0 || unsetenv(name) != 0)
            entry++;
    }
}

static void replace_environment(void)
{
    static const char *const inherited[] = {"RETRY_*",    "RETRYSHIM_*", "RETRYSHIM_*", "*_proxy",
                                            "LD_PRELOAD", "RES_OPTIONS", "LOCALDOMAIN", "PG*"};
    for (int i = 0; i < COUNT_OF(inherited); i++)
        unset_matching(inherited[i]);
    setenv("PATH", "/usr/sbin:/usr/bin:/sbin:/bin", 1);
    setenv("HOME", TEST_DIRECTORY, 1);
    setenv("TMPDIR", TEST_DIRECTORY, 1);
    setenv("LC_ALL", "C", 1);
}

/* A shell or CI runner may hand down ignored or blocked signals, and exec would keep them so. */
static void restore_signals(void)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    for (int number = 1; number < SIGSYS; number++)
        signal(number, SIG_DFL);
}

void enter_sandbox(void)
{
    enter_namespaces();
    replace_environment();
    restore_signals();
    replace_files();
    must_run("ip link set dev lo up");
}
