/*
 * An epoll event carries the program's data and not the descriptor, so we note what epoll_ctl
 * registers, and index the sockets that are connecting by that data. No lock is needed.
 */
#pragma once

#include "shim/epoll_set.h"

#include <sys/epoll.h>

enum {
    EPOLL_INDEX_WAYS = 16
};

/* The most that holds for any of the sets that the descriptor is in. */
enum epoll_waiters epoll_waiters_of(const struct descriptor *descriptor);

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
