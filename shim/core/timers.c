#include "shim/core/timers.h"

#include "shim/core/process.h"
#include "shim/os/kernel.h"

#include <string.h>

enum {
    FIRST_CAPACITY = 256,
    CHILDREN = 8,
    COSTLY_FIRINGS_IN_A_TURN = 32,
    FIRINGS_IN_A_TURN = 4096,
    LINES = 256,
    LONGEST_LINE_SLACK_MS = 70 /* within the burst that the rate allows */
};

struct node {
    int64_t due_ns;
    struct timer *timer;
    unsigned group;
};

_Atomic int64_t timers_next_ns = UNLIMITED;

/* The root is heap[1]. The heap is wide, since each level that a node moves is a cache miss. */
static struct node *heap;
static size_t count;
static size_t capacity;
/* Counted down from UNLIMITED, so that zero means no timer. */
static _Atomic int64_t group_urgency[TIMER_GROUPS];

static struct line {
    uint64_t key;
    struct timer *first;
    unsigned length;
    unsigned generation; /* a forked child has none of its parent's timers */
} lines[LINES + 1];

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
    node.timer->place = (unsigned)place;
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

static void schedule(struct timer *timer, int64_t due_ns)
{
    if (timer->place != 0 && due_ns == UNLIMITED)
        cancel(timer);
    else if (timer->place != 0)
        sift_into_place(timer->place, (struct node){due_ns, timer, timer->group});
    else if (due_ns != UNLIMITED && make_room())
        sift_into_place(++count, (struct node){due_ns, timer, timer->group});
    timers_next_ns = count > 0 ? heap[1].due_ns : UNLIMITED;
    if (due_ns < timers_next_in_group_ns(timer->group))
        group_urgency[timer->group] = UNLIMITED - due_ns;
}

static int64_t due_ns_of(const struct timer *timer)
{
    return timer->place != 0 ? heap[timer->place].due_ns : UNLIMITED;
}

static void leave_line(struct timer *timer)
{
    struct line *line = &lines[timer->line];
    timer->line = 0;
    timer->ahead->behind = timer->behind;
    timer->behind->ahead = timer->ahead;
    if (--line->length == 0 || line->first != timer)
        return;
    line->first = timer->behind;
    schedule(line->first, smaller(due_ns_of(timer), due_ns_of(line->first)));
}

static struct line *line_for(const struct timer *timer, uint64_t key)
{
    key = hash_mix(key, timer->group);
    struct line *line = &lines[1 + key % LINES];
    if (line->length == 0 || line->generation != process.generation)
        *line = (struct line){.key = key, .generation = process.generation};
    return line->key == key ? line : NULL;
}

bool timer_has_line(const struct timer *timer, uint64_t key)
{
    const struct line *line = line_for(timer, key);
    return line && line->length > 0;
}

static void join_line(struct timer *timer, struct line *line)
{
    if (line->length++ == 0)
        line->first = timer->ahead = timer;
    timer->ahead = line->first->ahead;
    timer->behind = line->first;
    timer->ahead->behind = timer->behind->ahead = timer;
    timer->line = (uint16_t)(line - lines);
}

void timer_set(struct timer *timer, int64_t due_ns)
{
    if (timer->line != 0)
        leave_line(timer);
    schedule(timer, due_ns);
}

/* It stays alone if another key has its line's place in the table. */
void timer_set_in_line(struct timer *timer, uint64_t key, int64_t due_ns, int64_t latest_ns)
{
    struct line *line = line_for(timer, key);
    if (timer->line != 0 && line != &lines[timer->line])
        leave_line(timer);
    if (line && timer->line == 0)
        join_line(timer, line);
    /* The longer the line, the longer its first waits, so that one wake-up serves several. */
    int64_t slack_ns = line ? smaller(line->length / 4, LONGEST_LINE_SLACK_MS) * MILLISECOND : 0;
    bool is_behind = line && line->first != timer;
    schedule(timer, is_behind ? latest_ns : smaller(due_ns + slack_ns, latest_ns));
}

void timers_break_up_lines(int64_t now_ns)
{
    for (struct line *line = lines; line < lines + LINES + 1; line++)
        while (line->length > 0 && line->generation == process.generation)
            timer_set(line->first, now_ns);
}

int64_t timers_next_in_group_ns(unsigned group)
{
    return UNLIMITED - group_urgency[group];
}

void timers_review_group(unsigned group)
{
    int64_t next_ns = UNLIMITED;
    for (size_t place = 1; place <= count; place++)
        if (heap[place].group == group)
            next_ns = smaller(next_ns, heap[place].due_ns);
    group_urgency[group] = UNLIMITED - next_ns;
}

unsigned timer_group_of_this_thread(void)
{
    static _Atomic unsigned threads;
    static _Thread_local unsigned number;
    if (number == 0)
        number = ++threads;
    return number % (TIMER_GROUPS / 2);
}

struct timer *timers_first_due(int64_t now_ns)
{
    return count > 0 && heap[1].due_ns <= now_ns ? heap[1].timer : NULL;
}

void timers_run(int64_t now_ns, const sigset_t *program_mask)
{
    int costly = 0;
    struct timer *timer;
    for (int i = 0; i < FIRINGS_IN_A_TURN && costly < COSTLY_FIRINGS_IN_A_TURN &&
                    (timer = timers_first_due(now_ns));
         i++)
        costly += timer->fire(timer, now_ns, program_mask);
}

void timers_reset_after_fork(void)
{
    heap = NULL;
    count = capacity = 0;
    timers_next_ns = UNLIMITED;
}
