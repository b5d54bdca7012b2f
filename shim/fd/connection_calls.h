/* What the program's other calls do to a socket that is connecting. These take the lock. */
#pragma once

#include "shim/fd/descriptor.h"

#include <sys/epoll.h>

/* Before the descriptor is closed or replaced, and after its number is given out anew. */
void connection_forget(int fd, struct descriptor *descriptor);

enum abort {
    ABORT_SHUTDOWN,
    ABORT_DISCONNECT
};

/* Before shutdown or a connect to AF_UNSPEC, which end the retries. */
void connection_before_abort(int fd, enum abort how);

void connection_after_dup(int old_fd, int new_fd);

/*
 * Another process is about to get the socket, and would take a retry for an outcome. So the retries
 * end. Any descriptor may be given, also in a fork or vfork child.
 */
void connection_hand_over(int fd);
/*
 * Most children only inherit a socket by chance, so its retries rest while the child lives, and
 * end only if that takes long. This marks each that an exec would leave open: see socket_mark_lent.
 */
void connections_lend(pid_t holder, pid_t child);
/* Hands over the sockets that are ours, and borrows our parent's. */
void connections_before_exec(void);

/* F_GETFL or F_SETFL, kept clear of an attempt, which sets O_NONBLOCK while it runs. */
int connection_control_flags(int (*real)(int, int, ...), int fd, int command, void *argument);

typedef int getsockopt_function(int fd, int level, int name, void *value, socklen_t *length);
typedef int setsockopt_function(int fd, int level, int name, const void *value, socklen_t length);

int connection_getsockopt(getsockopt_function *real, int fd, int level, int name, void *value,
                          socklen_t *length);
int connection_setsockopt(setsockopt_function *real, int fd, int level, int name, const void *value,
                          socklen_t length);

/* While readiness is checked, it answers as the program has been told, and not as the socket is. */
int connection_getpeername(int fd, struct sockaddr *address, socklen_t *length);

int connection_epoll_ctl(int epoll_fd, int operation, int fd, struct epoll_event *event);
