#include "cli/supervise/supervisor.h"

#include "cli/common/child.h"
#include "cli/common/commands.h"
#include "cli/supervise/caller.h"
#include "cli/supervise/confinement.h"
#include "cli/supervise/filter.h"
#include "cli/supervise/loop.h"
#include "cli/supervise/request.h"
#include "cli/supervise/server.h"
#include "cli/supervise/standby.h"
#include "shim/core/process.h"
#include "shim/core/runtime.h"
#include "shim/core/shared_state.h"
#include "shim/core/summary.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

/* The supervisor tells `run` first this, and later the next. */
struct beginning {
    pid_t command;
    int listener;
};

struct ending {
    int wait_status;
    int stays_behind;
};

/* A held handshake or a DNS query costs a descriptor. The command has started, and keeps its own
 * limit. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static void leave_job(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    setpgid(0, 0);
}

static int watch_children(void)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, SIGCHLD);
    int fd = signalfd(-1, &only, SFD_CLOEXEC | SFD_NONBLOCK);
    if (fd < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) != 0)
        err(EXIT_RUN_FAILED, "--supervise: cannot watch over descendants");
    return fd;
}

/* Serves calls until `pid` has ended, or with -1 until every descendant has. */
static struct ending serve_until_end_of(pid_t pid, int children)
{
    struct ending ending = {0};
    for (bool has_ended = false; !has_ended;) {
        struct signalfd_siginfo info;
        server_run_until_readable(children);
        while (read(children, &info, sizeof info) > 0)
            continue;
        pid_t child;
        for (int status; (child = waitpid(-1, &status, WNOHANG | __WALL)) > 0;)
            if (child == pid) {
                ending.wait_status = status;
                has_ended = true;
            }
        ending.stays_behind = child == 0;
        has_ended |= !ending.stays_behind;
    }
    return ending;
}

static void hand_in_counts(bool is_final)
{
    server_drop_departed();
    lock_enter();
    if (is_final)
        summary_finish();
    else
        shared_state_flush(false);
    lock_leave();
}

static void tell(int pipe_fd, const void *news, size_t size)
{
    /* If `run` has been killed there is nobody to tell, and the work goes on. */
    while (write(pipe_fd, news, size) < 0 && errno == EINTR)
        continue;
}

static _Noreturn void supervise(char **command, int pipe_fd)
{
    int children = watch_children();
    loop_start();
    pid_t pid = filter_start_command(command);
    leave_job();
    tell(pipe_fd, &(struct beginning){pid, request_listener()}, sizeof(struct beginning));
    raise_descriptor_limit();
    confinement_start();
    runtime_start(environ);
    process_take_name(command[0]);

    struct ending ending = serve_until_end_of(pid, children);
    hand_in_counts(!ending.stays_behind);
    tell(pipe_fd, &ending, sizeof ending);
    if (ending.stays_behind) {
        close_inherited_descriptors();
        serve_until_end_of(-1, children);
        hand_in_counts(true);
    }
    exit(EXIT_SUCCESS);
}

static int carry_on_without_supervisor(pid_t command, int listener)
{
    warnx("the supervisor was killed, so the command gets no more retries from it");
    if (listener >= 0 && must_fork() == 0) {
        leave_job();
        close_inherited_descriptors();
        standby_serve(listener);
        _exit(EXIT_SUCCESS);
    }
    close(listener);
    siginfo_t info;
    bool is_ours_now = waitid(P_PID, (id_t)command, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
    return is_ours_now ? child_await(command, -1) : W_EXITCODE(EXIT_RUN_FAILED, 0);
}

struct supervisor supervisor_start(char **command)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        err(EXIT_RUN_FAILED, "pipe");
    request_prepare();
    /* Should the supervisor be killed, the command becomes our child. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    pid_t pid = must_fork();
    if (pid == 0) {
        close(ends[0]);
        supervise(command, ends[1]);
    }
    close(ends[1]);
    return (struct supervisor){pid, ends[0]};
}

int supervisor_await(struct supervisor supervisor)
{
    struct beginning beginning;
    if (read(supervisor.news_fd, &beginning, sizeof beginning) != sizeof beginning) {
        int status = 0;
        if (waitpid(supervisor.pid, &status, 0) > 0 && WIFSIGNALED(status))
            warnx("--supervise: the supervisor could not start: %s", strsignal(WTERMSIG(status)));
        return W_EXITCODE(EXIT_RUN_FAILED, 0);
    }
    int listener = caller_borrow(supervisor.pid, beginning.listener);
    child_await(beginning.command, supervisor.news_fd);
    struct ending ending = {0};
    bool is_told = read(supervisor.news_fd, &ending, sizeof ending) == sizeof ending;
    if (!ending.stays_behind)
        waitpid(supervisor.pid, NULL, 0);
    return is_told ? ending.wait_status : carry_on_without_supervisor(beginning.command, listener);
}
