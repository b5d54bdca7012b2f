#include "shim/timers.h"

#include "shim/runtime/kernel.h"

#include <string.h>

enum {
    FIRST_CAPACITY = 256
};

struct node {
    int64_t due_ns;
    struct timer *timer;
};

_Atomic int64_t timers_next_ns = UNLIMITED;

/* A binary heap, whose root is heap[1]. */
static struct node *heap;
static size_t count;
static size_t capacity;

static bool make_room(void)
{
    if (count + 1 < capacity)
        return true;
    size_t new_capacity = capacity ? 2 * capacity : FIRST_CAPACITY;
    struct node *new_heap = kernel_allocate(new_capacity * sizeof *heap);
    if (!new_heap)
        return false;
    if (heap)
        memcpy(new_heap, heap, capacity * sizeof *heap);
    kernel_free(heap, capacity * sizeof *heap);
    heap = new_heap;
    capacity = new_capacity;
    return true;
}

static void put(size_t place, struct node node)
{
    heap[place] = node;
    node.timer->place = place;
}

static void sift_into_place(size_t hole, struct node node)
{
    for (; hole > 1 && node.due_ns < heap[hole / 2].due_ns; hole /= 2)
        put(hole, heap[hole / 2]);
    for (size_t child; (child = 2 * hole) <= count; hole = child) {
        child += child < count && heap[child + 1].due_ns < heap[child].due_ns;
        if (heap[child].due_ns >= node.due_ns)
            break;
        put(hole, heap[child]);
    }
    put(hole, node);
}

static void cancel(struct timer *timer)
{
    struct node last = heap[count--];
    if (last.timer != timer)
        sift_into_place(timer->place, last);
    timer->place = 0;
}

void timer_set(struct timer *timer, int64_t due_ns)
{
    if (timer->place != 0 && due_ns == UNLIMITED)
        cancel(timer);
    else if (timer->place != 0)
        sift_into_place(timer->place, (struct node){due_ns, timer});
    else if (due_ns != UNLIMITED && make_room())
        sift_into_place(++count, (struct node){due_ns, timer});
    timers_next_ns = count > 0 ? heap[1].due_ns : UNLIMITED;
}

struct timer *timers_first_due(int64_t now_ns)
{
    return count > 0 && heap[1].due_ns <= now_ns ? heap[1].timer : NULL;
}

void timers_reset_after_fork(void)
{
    heap = NULL;
    count = capacity = 0;
    timers_next_ns = UNLIMITED;
}
