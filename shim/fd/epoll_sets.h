/* What we know about an epoll set: its copies, who waits on it, and what is registered in it. */
#pragma once

#include "shim/fd/descriptor.h"

#include <sys/epoll.h>

extern _Thread_local int epoll_last_waited_plus_one;

/*
 * One name for a set and all its copies, which no later set on the same number gets. Tokio waits on
 * one descriptor and registers through another. -1 if it has no name yet.
 */
static inline int epoll_set_of(int epoll_fd)
{
    const struct descriptor *descriptor = descriptor_find(epoll_fd);
    return (likely(descriptor) ? PEEK(descriptor->set_name) : 0) - 1;
}

int epoll_set_give_name(int epoll_fd);

/* The same, but gives it one. */
static inline int epoll_set_name(int epoll_fd)
{
    int set = epoll_set_of(epoll_fd);
    return likely(set >= 0) ? set : epoll_set_give_name(epoll_fd);
}

/* After any dup, since we cannot tell which descriptors are epoll sets. */
static inline void epoll_set_note_copy(int old_fd, struct descriptor *copy)
{
    POKE(copy->set_name, epoll_set_name(old_fd) + 1);
}

void epoll_set_note_first_control(int epoll_fd) __attribute__((cold));

static inline void epoll_set_note_control(int epoll_fd)
{
    const struct descriptor *set = descriptor_find(epoll_fd);
    if (!set || !PEEK(set->is_known_set))
        epoll_set_note_first_control(epoll_fd);
}

/* Whether the program has never used epoll_ctl on it, and so must fill it some other way. */
bool epoll_set_is_filled_unseen(int epoll_fd);

void epoll_set_note_new_waiter(int epoll_fd) __attribute__((cold));

static inline void epoll_set_note_waiter(int epoll_fd)
{
    if (epoll_last_waited_plus_one - 1 != epoll_fd)
        epoll_set_note_new_waiter(epoll_fd);
}

enum epoll_waiters {
    WAITERS_NONE,
    WAITERS_ONLY_THIS_THREAD,
    WAITERS_OTHER_THREADS
};

/* Who has ever waited on the set that has this name. It may err toward other threads. */
enum epoll_waiters epoll_set_waiters(int set);

/*
 * An epoll event carries the program's data and not the descriptor, so we note what epoll_ctl
 * registers, and index by that data the sockets that are connecting or have a link. No lock is
 * needed.
 */

enum {
    EPOLL_INDEX_WAYS = 16
};

/* The most that holds for any of the sets that the descriptor is in. */
enum epoll_waiters epoll_waiters_of(const struct descriptor *descriptor);

static inline bool epoll_has_registration(const struct descriptor *descriptor)
{
    return PEEK(descriptor->registrations[0].set_plus_one) |
           PEEK(descriptor->registrations[1].set_plus_one);
}

/* Where to note this set for a descriptor that is in another. */
struct registration *epoll_other_place(struct descriptor *descriptor, int set);

/* A NULL event removes the registration. */
ALWAYS_INLINE void epoll_note_registration(struct descriptor *descriptor, int epoll_fd,
                                           const struct epoll_event *event)
{
    int set = epoll_set_of(epoll_fd);
    struct registration *place = &descriptor->registrations[0];
    int present = PEEK(place->set_plus_one) - 1;
    if (unlikely(((present != set) & (present >= 0)) | PEEK(place[1].set_plus_one)))
        place = epoll_other_place(descriptor, set);
    if (likely(event)) {
        POKE(place->altered, 0);
        POKE(place->events, event->events);
        POKE(place->data, event->data.u64);
        POKE(place->set_plus_one, (int)((unsigned)set + 1));
    } else if (PEEK(place->set_plus_one) - 1 == set)
        POKE(place->set_plus_one, 0);
}

bool epoll_find_registration(const struct descriptor *descriptor, int epoll_fd,
                             struct epoll_event *event);

/* Makes a watched descriptor findable by its registrations. */
void epoll_index_add(int fd, const struct descriptor *descriptor);

/* Until one is registered without EPOLLOUT, no event without that bit can be of a new connection.
 */
extern _Atomic bool epoll_index_has_had_reader;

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

/*
 * Drops the `withheld` bits of an event that the set gave, and returns the rest. Keeps the set from
 * giving the `masked` ones again until epoll_restore. These two need the lock.
 */
uint32_t epoll_withhold(int epoll_fd, int fd, uint32_t events, uint32_t withheld, uint32_t masked);
void epoll_restore(int fd, struct descriptor *descriptor);
