#include "cli/common/child.h"

#include "cli/common/commands.h"
#include "cli/common/message.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

static int signals = -1;
static sigset_t callers_mask;
static sighandler_t callers_sigchld;

/* The stop signals are not held, since a shell has to see its job stop. */
void child_hold_signals(void)
{
    sigset_t held;
    sigfillset(&held);
    sigdelset(&held, SIGTSTP);
    sigdelset(&held, SIGTTIN);
    sigdelset(&held, SIGTTOU);
    sigprocmask(SIG_BLOCK, &held, &callers_mask);
    /* While SIGCHLD is ignored, the kernel throws exit statuses away. */
    callers_sigchld = signal(SIGCHLD, SIG_DFL);
    signals = signalfd(-1, &held, SFD_CLOEXEC);
    if (signals < 0)
        err(EXIT_RUN_FAILED, "signalfd");
}

void child_exec(char **command)
{
    if (signals >= 0) {
        signal(SIGCHLD, callers_sigchld);
        sigprocmask(SIG_SETMASK, &callers_mask, NULL);
    }
    execvp(command[0], command);
    int status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
    warn("cannot run %s", QUOTED(command[0]));
    _exit(status);
}

pid_t must_fork(void)
{
    pid_t pid = fork();
    if (pid < 0)
        err(EXIT_RUN_FAILED, "cannot start a process");
    return pid;
}

pid_t child_start(char **command)
{
    pid_t pid = must_fork();
    if (pid == 0)
        child_exec(command);
    return pid;
}

/* The terminal signals a whole group, except that a hang-up goes to the session's leader alone. */
static bool has_reached_command(const struct signalfd_siginfo *info, pid_t pid)
{
    int number = (int)info->ssi_signo;
    bool is_for_group = number == SIGINT || number == SIGQUIT || number == SIGWINCH ||
                        (number == SIGHUP && getsid(0) != getpid());
    return info->ssi_code == SI_KERNEL && is_for_group && getpgid(pid) == getpgrp();
}

static void forward_signal(pid_t pid)
{
    struct signalfd_siginfo info;
    if (read(signals, &info, sizeof info) == sizeof info && info.ssi_signo != SIGCHLD &&
        !has_reached_command(&info, pid))
        kill(pid, (int)info.ssi_signo);
}

/* As a container's first process we inherit every orphan. */
static bool reap(pid_t pid, int *wait_status)
{
    pid_t ended;
    while ((ended = waitpid(-1, wait_status, WNOHANG)) > 0)
        if (ended == pid)
            return true;
    return false;
}

int child_await(pid_t pid, int ended_fd)
{
    struct pollfd sources[] = {{ended_fd, POLLIN, 0}, {signals, POLLIN, 0}};
    int wait_status = 0;
    while (!sources[0].revents && !reap(pid, &wait_status))
        if (poll(sources, 2, -1) > 0 && !sources[0].revents)
            forward_signal(pid);
    return wait_status;
}

void child_mimic(int wait_status)
{
    if (!WIFSIGNALED(wait_status))
        exit(WEXITSTATUS(wait_status));
    int number = WTERMSIG(wait_status);
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    /* Our core would overwrite the command's. */
    prctl(PR_SET_DUMPABLE, 0);
    signal(number, SIG_DFL);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    /* A container's first process cannot be killed from within. */
    exit(128 + number);
}

/* All of our own are close-on-exec, and none that came through exec can be. */
void close_inherited_descriptors(void)
{
    DIR *listing = opendir("/proc/self/fd");
    if (!listing)
        return;
    for (struct dirent *entry; (entry = readdir(listing));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (entry->d_name[0] != '.' && fcntl(fd, F_GETFD) == 0)
            close(fd);
    }
    closedir(listing);
}
