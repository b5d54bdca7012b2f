#include "shim/core/deferred.h"

#include "shim/core/process.h"
#include "shim/os/clock.h"
#include "shim/os/kernel.h"

#include <string.h>

enum {
    SMALLEST_QUEUE = 16 * 1024,
    SPARE_QUEUES = 16
};

struct job {
    _Alignas(8) deferred_work *work;
    size_t size; /* of the data, which follows */
};

/* Offsets count from the start of the queue. */
struct queue {
    _Alignas(8) size_t capacity;
    size_t last_job;
    size_t end;
};

static _Thread_local struct queue *mine;
static struct queue *_Atomic spares[SPARE_QUEUES];
static _Atomic int queues_in_use;

static size_t aligned(size_t offset)
{
    return (offset + 7) & ~(size_t)7;
}

static struct job *job_at(struct queue *queue, size_t offset)
{
    return (struct job *)((char *)queue + offset);
}

static void release(struct queue *queue)
{
    for (int i = 0; queue->capacity == SMALLEST_QUEUE && i < SPARE_QUEUES; i++)
        if (atomic_compare_exchange_strong(&spares[i], &(struct queue *){NULL}, queue))
            return;
    kernel_free(queue, queue->capacity);
}

static void run_my_queue(void)
{
    struct queue *queue = mine;
    mine = NULL;
    for (size_t offset = sizeof *queue; offset < queue->end;) {
        struct job *job = job_at(queue, offset);
        job->work(job + 1, job->size);
        offset = aligned(offset + sizeof *job + job->size);
    }
    release(queue);
    queues_in_use--;
}

static bool make_room(size_t size)
{
    size_t needed = (mine ? aligned(mine->end) : sizeof *mine) + sizeof(struct job) + size;
    if (mine && needed <= mine->capacity)
        return true;
    size_t capacity = needed <= SMALLEST_QUEUE ? SMALLEST_QUEUE : 2 * needed;
    struct queue *queue = NULL;
    for (int i = 0; capacity == SMALLEST_QUEUE && !queue && i < SPARE_QUEUES; i++)
        queue = atomic_exchange(&spares[i], NULL);
    if (!queue && !(queue = kernel_allocate(capacity)))
        return false;
    if (mine) {
        memcpy(queue, mine, mine->end);
        release(mine);
    } else {
        *queue = (struct queue){.end = sizeof *queue};
        queues_in_use++;
        lock_epilogue = run_my_queue;
    }
    queue->capacity = capacity;
    mine = queue;
    return true;
}

void defer(deferred_work *work, void *data, size_t size)
{
    if (!lock_is_mine || !make_room(size)) {
        work(data, size);
        return;
    }
    if (mine->last_job == 0 || job_at(mine, mine->last_job)->work != work) {
        mine->last_job = aligned(mine->end);
        *job_at(mine, mine->last_job) = (struct job){work, 0};
        mine->end = mine->last_job + sizeof(struct job);
    }
    memcpy((char *)mine + mine->end, data, size);
    job_at(mine, mine->last_job)->size += size;
    mine->end += size;
}

void deferred_await_others(int64_t patience_ns)
{
    for (int64_t waited_ns = 0; queues_in_use > 1 && waited_ns < patience_ns;
         waited_ns += MILLISECOND)
        kernel_sleep(MILLISECOND);
}

void deferred_reset_after_fork(void)
{
    queues_in_use = mine != NULL;
}
