#include "shim/epoll_set.h"

enum {
    WAITER_MARKS = 1024,
    SEVERAL_THREADS = 1
};

_Thread_local int epoll_last_waited_plus_one;

/* 0, the one thread that has waited, or SEVERAL_THREADS. Sets may share a mark. */
static _Atomic uintptr_t waiters[WAITER_MARKS];

static uintptr_t this_thread(void)
{
    return (uintptr_t)&epoll_last_waited_plus_one;
}

void epoll_set_note_copy(int old_fd, int new_fd)
{
    struct descriptor *copy = descriptor_claim(new_fd);
    if (!copy)
        return;
    copy->original_plus_one = epoll_set_of(old_fd) + 1;
    copy->has_notes = true;
}

bool epoll_set_is_filled_unseen(int epoll_fd)
{
    const struct descriptor *set = descriptor_find(epoll_set_of(epoll_fd));
    return !set || !set->is_known_set;
}

void epoll_set_note_new_waiter(int epoll_fd)
{
    _Atomic uintptr_t *mark = &waiters[(unsigned)epoll_set_of(epoll_fd) % WAITER_MARKS];
    uintptr_t earlier = *mark;
    epoll_last_waited_plus_one = (int)((unsigned)epoll_fd + 1);
    if (earlier == this_thread() || earlier == SEVERAL_THREADS)
        return;
    if (earlier != 0 || !atomic_compare_exchange_strong(mark, &earlier, this_thread()))
        *mark = SEVERAL_THREADS;
}

enum epoll_waiters epoll_set_waiters(int set)
{
    uintptr_t mark = set < 0 ? 0 : waiters[set % WAITER_MARKS];
    return mark == 0               ? WAITERS_NONE
           : mark == this_thread() ? WAITERS_ONLY_THIS_THREAD
                                   : WAITERS_OTHER_THREADS;
}
