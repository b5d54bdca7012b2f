#include "shim/core/timers.h"

#include "shim/os/kernel.h"

#include <string.h>

enum {
    FIRST_CAPACITY = 256,
    CHILDREN = 8
};

struct node {
    int64_t due_ns;
    struct timer *timer;
};

_Atomic int64_t timers_next_ns = UNLIMITED;

/* The root is heap[1]. The heap is wide, since each level that a node moves is a cache miss. */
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

static size_t parent_of(size_t place)
{
    return (place - 2) / CHILDREN + 1;
}

/* 0 if it has none that is due before then. */
static size_t earliest_child(size_t place, int64_t before_ns)
{
    size_t first = (place - 1) * CHILDREN + 2;
    size_t earliest = 0;
    for (size_t child = first; child < first + CHILDREN && child <= count; child++)
        if (heap[child].due_ns < before_ns) {
            before_ns = heap[child].due_ns;
            earliest = child;
        }
    return earliest;
}

static void sift_into_place(size_t hole, struct node node)
{
    for (; hole > 1 && node.due_ns < heap[parent_of(hole)].due_ns; hole = parent_of(hole))
        put(hole, heap[parent_of(hole)]);
    for (size_t child; (child = earliest_child(hole, node.due_ns)); hole = child)
        put(hole, heap[child]);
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
