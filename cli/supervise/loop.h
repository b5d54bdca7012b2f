/* The supervisor's one event loop: tasks that wait for a time or for descriptors. */
#pragma once

#include "shim/core/timers.h"

#include <poll.h>

/* The first member of whatever waits. It runs with the runtime's lock, and may be woken early. */
struct task {
    struct timer timer;
    void (*run)(struct task *task, int64_t now_ns);
};

void loop_start(void);

/* Readable while some task's descriptor is ready. */
int loop_descriptor(void);

/* Once; a run cancels it. UNLIMITED does too, and must come before the task is freed. */
void task_wake_at(struct task *task, int64_t wake_ns);

/* Whenever `fd` has any of poll's `events`, until task_close. */
void task_watch(struct task *task, int fd, short events);

/* Leaves -1 in `fd`, and does nothing if it finds that. */
void task_close(int *fd);

/* Each of these runs one task at most, so that a crowd never keeps a stopped call waiting. */
void loop_run_ready_task(void);
void loop_run_due_task(void);
