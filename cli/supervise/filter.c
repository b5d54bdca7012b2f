#include "cli/supervise/filter.h"

#include "cli/common/child.h"
#include "cli/common/commands.h"
#include "cli/supervise/caller.h"
#include "cli/supervise/request.h"
#include "shim/core/runtime.h"

#include <err.h>
#include <errno.h>
#include <seccomp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* Returns the listener, or a negated error. Other ABIs, such as 32-bit x86, pass untouched. */
static int load_filter(void)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    if (!filter)
        return -ENOSYS;
    seccomp_attr_set(filter, SCMP_FLTATR_API_SYSRAWRC, 1);
    seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ALLOW);
    /* Before Linux 5.16 any filter would otherwise slow the program's speculative stores. */
    seccomp_attr_set(filter, SCMP_FLTATR_CTL_SSB, 1);
    int result = seccomp_rule_add(filter, SCMP_ACT_NOTIFY, SCMP_SYS(connect), 0);
    if (result == 0) /* see confinement.h */
        result = seccomp_rule_add(filter, SCMP_ACT_NOTIFY, SCMP_SYS(landlock_restrict_self), 0);
    if (result == 0)
        result = seccomp_load(filter);
    return result == 0 ? seccomp_notify_fd(filter) : result;
}

static _Noreturn void become_command(char **command, int channel)
{
    int listener = load_filter();
    char go_ahead;
    if (write(channel, &listener, sizeof listener) < 0 || read(channel, &go_ahead, 1) != 1)
        _exit(EXIT_RUN_FAILED);
    setenv(SUPERVISED_VARIABLE, "1", true);
    child_exec(command);
}

static void explain_refused_filter(int error)
{
    if (getenv(SUPERVISED_VARIABLE) || error == EBUSY)
        warnx("--supervise: this process has a seccomp supervisor already, and Linux allows one");
    else
        warnx("--supervise: cannot load a seccomp filter with user notification: %s. It needs "
              "Linux 5.6, and a container or service that allows seccomp",
              strerror(error));
}

static bool take_listener(pid_t pid, int channel)
{
    int theirs = -ECHILD;
    if (read(channel, &theirs, sizeof theirs) != sizeof theirs || theirs < 0) {
        explain_refused_filter(-theirs);
        return false;
    }
    const char *missing = caller_find_missing_means(pid, theirs);
    if (missing) {
        warnx("--supervise: %s is not available: %s. It needs Linux 5.6 and leave to trace a "
              "child: in Docker, --cap-add SYS_PTRACE; with Yama, ptrace_scope below 2",
              missing, strerror(errno));
        return false;
    }
    request_listen(caller_borrow(pid, theirs));
    return true;
}

pid_t filter_start_command(char **command)
{
    int channel[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel) != 0)
        err(EXIT_RUN_FAILED, "socketpair");
    pid_t pid = must_fork();
    if (pid == 0) {
        close(channel[0]);
        become_command(command, channel[1]);
    }
    close(channel[1]);
    bool is_started = take_listener(pid, channel[0]) && write(channel[0], "", 1) == 1;
    close(channel[0]);
    if (is_started)
        return pid;
    waitpid(pid, NULL, 0);
    exit(EXIT_RUN_FAILED);
}
