#include "cli/supervise/filter.h"

#include "cli/common/child.h"
#include "cli/common/commands.h"
#include "cli/supervise/caller.h"
#include "cli/supervise/request.h"
#include "shim/core/runtime.h"
#include "shim/os/kernel.h"

#include <err.h>
#include <errno.h>
#include <sched.h>
#include <seccomp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* For older headers. Since Linux 5.1, new calls are numbered alike on every machine. */
#ifndef SYS_landlock_restrict_self
#define SYS_landlock_restrict_self (SYS_pidfd_open + 12)
#endif

enum {
    LONGEST_MUSL_QUERY = 280,
    /* No libc starts a thread with just these. See crowding.h. */
    GO_THREAD_FLAGS =
        CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_SYSVSEM | CLONE_THREAD
};

/* The upper half of an int's register may hold anything. */
static struct scmp_arg_cmp int_is(unsigned argument, uint32_t value)
{
    return SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, UINT32_MAX, value);
}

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
    const struct scmp_arg_cmp unmarked = SCMP_A5(SCMP_CMP_NE, KERNEL_SUPERVISOR_PASS);
    const struct scmp_arg_cmp query_size = SCMP_A2(SCMP_CMP_LE, LONGEST_MUSL_QUERY);
    const struct {
        int call;
        unsigned count;
        struct scmp_arg_cmp conditions[3];
    } stopped[] = {
        {SCMP_SYS(connect), 1, {unmarked}},
        {SCMP_SYS(getsockopt), 3, {int_is(1, SOL_SOCKET), int_is(2, SO_ERROR), unmarked}},
        /* As musl's resolver sends, and little else. */
        {SCMP_SYS(sendto),
         3,
         {query_size, int_is(3, MSG_NOSIGNAL), int_is(5, sizeof(struct sockaddr_in))}},
        {SCMP_SYS(sendto),
         3,
         {query_size, int_is(3, MSG_NOSIGNAL), int_is(5, sizeof(struct sockaddr_in6))}},
        {SCMP_SYS(clone),
         1,
         {SCMP_A0(SCMP_CMP_MASKED_EQ, ~(uint32_t)CLONE_SETTLS, GO_THREAD_FLAGS)}},
        {.call = SYS_clone3}, /* glibc blocks signals around it, so it cannot get EINTR */
        {.call = SYS_landlock_restrict_self}, /* see confinement.h */
    };
    int result = 0;
    for (size_t i = 0; result == 0 && i < sizeof stopped / sizeof stopped[0]; i++)
        result = seccomp_rule_add_array(filter, SCMP_ACT_NOTIFY, stopped[i].call, stopped[i].count,
                                        stopped[i].conditions);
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
    /* A first call that no signal can interrupt, so that any later one that is lost leaves a gap.
     */
    syscall(SYS_connect, -1L, 0L, 0L, 0L, 0L, 0L);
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

/* A filter of systemd's kills whoever makes a call that it forbids, so a child tries each first. */
static void require_calls_are_not_fatal(void)
{
    static const char *const calls[] = {"seccomp", "pidfd_open",       "pidfd_getfd",
                                        "kcmp",    "process_vm_readv", "process_vm_writev"};
    bool is_any_fatal = false;
    for (size_t i = 0; i < sizeof calls / sizeof calls[0]; i++) {
        pid_t pid = must_fork();
        if (pid == 0) {
            prctl(PR_SET_DUMPABLE, 0);
            syscall(seccomp_syscall_resolve_name(calls[i]), -1L, -1L, -1L, -1L, -1L, -1L);
            _exit(EXIT_SUCCESS);
        }
        int status;
        if (waitpid(pid, &status, 0) != pid || !WIFSIGNALED(status) || WTERMSIG(status) != SIGSYS)
            continue;
        warnx("--supervise: a seccomp filter forbids %s. Under systemd, add SystemCallFilter=%s",
              calls[i], calls[i]);
        is_any_fatal = true;
    }
    if (is_any_fatal)
        exit(EXIT_RUN_FAILED);
}

pid_t filter_start_command(char **command)
{
    if (prctl(PR_GET_SECCOMP) > 0)
        require_calls_are_not_fatal();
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
