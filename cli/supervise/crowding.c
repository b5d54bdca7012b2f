#include "cli/supervise/crowding.h"

#include "cli/common/message.h"
#include "cli/supervise/caller.h"
#include "cli/supervise/loop.h"
#include "shim/os/clock.h"

#include <stdlib.h>

/* Go may need the thread before it can do anything else, so any pause in its calls ends the wait.
 */
#define PAUSE_NS (5 * MILLISECOND)
#define LONGEST_WAIT_NS (100 * MILLISECOND)

enum {
    CROWD = 16
};

static pid_t recent_threads[CROWD];
static uint64_t request_count;

struct new_thread {
    struct task task;
    struct request request;
    uint64_t request_count; /* at the last look */
    int64_t limit_ns;
};

void crowding_note(const struct request *request)
{
    recent_threads[request_count++ % CROWD] = request->thread;
}

/* Calls are served in order, so a queue shows as a run of calls from different threads. */
static bool is_crowded(void)
{
    for (size_t i = 0; i < CROWD; i++)
        for (size_t j = 0; j < i; j++)
            if (recent_threads[i] == recent_threads[j])
                return false;
    return true;
}

static void run(struct task *task, int64_t now_ns)
{
    struct new_thread *waiting = (struct new_thread *)task;
    if (waiting->request_count != request_count && now_ns < waiting->limit_ns) {
        waiting->request_count = request_count;
        task_wake_at(task, now_ns + PAUSE_NS);
        return;
    }
    request_answer(&waiting->request, ANSWER_BY_KERNEL);
    free(waiting);
}

void crowding_serve_new_thread(const struct request *request)
{
    static uint64_t count_at_last_thread;
    bool must_wait = request_count - count_at_last_thread >= CROWD && is_crowded() &&
                     caller_of(request->thread)->is_go;
    count_at_last_thread = request_count;
    if (!must_wait) {
        request_answer(request, ANSWER_BY_KERNEL);
        return;
    }
    int64_t now_ns = clock_now_ns();
    struct new_thread *waiting = resized(NULL, 1, sizeof *waiting);
    *waiting = (struct new_thread){{.run = run}, *request, request_count, now_ns + LONGEST_WAIT_NS};
    task_wake_at(&waiting->task, now_ns + PAUSE_NS);
}
