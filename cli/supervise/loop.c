#include "cli/supervise/loop.h"

#include "cli/common/commands.h"
#include "shim/core/process.h"
#include "shim/os/clock.h"

#include <err.h>
#include <sys/epoll.h>
#include <unistd.h>

static int watches;

void loop_start(void)
{
    watches = epoll_create1(EPOLL_CLOEXEC);
    if (watches < 0)
        err(EXIT_RUN_FAILED, "--supervise: epoll_create1");
}

int loop_descriptor(void)
{
    return watches;
}

void task_wake_at(struct task *task, int64_t wake_ns)
{
    timer_set(&task->timer, wake_ns);
}

void task_watch(struct task *task, int fd, short events)
{
    struct epoll_event event = {.events = (uint32_t)events, .data.ptr = task};
    if (epoll_ctl(watches, EPOLL_CTL_ADD, fd, &event) != 0)
        epoll_ctl(watches, EPOLL_CTL_MOD, fd, &event);
}

/* The entry of a borrowed socket would outlive our descriptor. */
void task_close(int *fd)
{
    if (*fd < 0)
        return;
    epoll_ctl(watches, EPOLL_CTL_DEL, *fd, NULL);
    close(*fd);
    *fd = -1;
}

static void run(struct task *task)
{
    lock_enter();
    /* One that stands in line keeps its place, and sets its timer anew in any case. */
    if (task->timer.line == 0)
        task_wake_at(task, UNLIMITED);
    task->run(task, clock_now_ns());
    lock_leave();
}

void loop_run_ready_task(void)
{
    struct epoll_event event;
    if (epoll_wait(watches, &event, 1, 0) == 1)
        run(event.data.ptr);
}

void loop_run_due_task(void)
{
    struct timer *due = timers_first_due(clock_now_ns());
    if (due)
        run((struct task *)due);
}
