/*
 * An epoll event carries the program's data and not the descriptor, so we note what epoll_ctl
 * registers, and index the sockets that are connecting by that data. No lock is needed.
 */
#pragma once

#include "shim/descriptor.h"

#include <sys/epoll.h>

enum {
    EPOLL_INDEX_WAYS = 16,
    EPOLL_WAITER_MARKS = 1024
};

extern _Atomic bool epoll_has_waiter[EPOLL_WAITER_MARKS];
extern _Thread_local int epoll_last_waited_plus_one;

static inline void epoll_note_waiter(int epoll_fd)
{
    if (epoll_last_waited_plus_one - 1 == epoll_fd)
        return;
    epoll_last_waited_plus_one = (int)((unsigned)epoll_fd + 1);
    atomic_store_explicit(&epoll_has_waiter[(unsigned)epoll_fd % EPOLL_WAITER_MARKS], true,
                          memory_order_release);
}

/* Whether it is in an epoll set on which another thread may be asleep, knowing none of our timers.
 */
bool epoll_has_other_waiter(const struct descriptor *descriptor);

static inline void epoll_note_set(int epoll_fd)
{
    struct descriptor *set = descriptor_claim(epoll_fd);
    if (set && !atomic_load_explicit(&set->is_known_set, memory_order_relaxed))
        set->has_notes = set->is_known_set = true;
}

/* A NULL event removes the registration. */
void epoll_note_registration(struct descriptor *descriptor, int epoll_fd,
                             const struct epoll_event *event);
bool epoll_find_registration(const struct descriptor *descriptor, int epoll_fd,
                             struct epoll_event *event);

/* Makes a watched descriptor findable by its registrations. */
void epoll_index_add(int fd, const struct descriptor *descriptor);

/* Lists the descriptors that were watched while registered with this data. */
int epoll_index_find(int epoll_fd, uint64_t data, int fds[EPOLL_INDEX_WAYS]);

/* Asks the kernel about watched sockets that were registered unseen, as through io_uring. */
void epoll_index_learn(int epoll_fd);

/*
 * Makes the set report the descriptor afresh, after a one-shot or edge-triggered event was dropped.
 * False if it turns out not to be in the set.
 */
bool epoll_rearm(int epoll_fd, int fd, const struct descriptor *descriptor);

/* Gives edge-triggered sets the edge that follows a full send buffer. */
void epoll_repeat_edge(int fd);
