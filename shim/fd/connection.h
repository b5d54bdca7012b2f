/*
 * A descriptor's life while its socket has a dial: once its first attempt has failed, or if that
 * needs care from the start. Work on a dial has three steps, all under the lock: connection_visit
 * checks that the descriptor is still that socket, dial functions move it on, and connection_leave
 * tells the timers and the other threads.
 */
#pragma once

#include "shim/core/dial.h"
#include "shim/fd/descriptor.h"

extern _Atomic bool number_has_had_dial[DESCRIPTORS_IN_A_BLOCK];

/* For a walk through thousands of descriptors, whose records would each be a cache miss. */
static inline bool connection_may_exist(int fd)
{
    return PEEK(number_has_had_dial[(unsigned)fd % DESCRIPTORS_IN_A_BLOCK]);
}

/* Whether the watched descriptor is still the same socket. Needs no lock. */
bool connection_is_genuine(int fd, const struct descriptor *descriptor);

/* Begins a visit, with a new dial that the caller starts or adopts. NULL to stand aside. */
struct descriptor *connection_create(struct dial_request dial,
                                     const struct connect_request *request);

/* What the caller knows about a first attempt that the visit may take over. */
struct visit {
    int consumed_error; /* the program's own call has just read this from the socket */
    bool error_stands;  /* and the program has seen it */
    bool is_uninvited;  /* the calling thread did not name this descriptor */
};

/* NULL if the descriptor is not watched, or no longer. */
struct descriptor *connection_visit(int fd, struct visit visit);
void connection_advance(struct descriptor *connection);
/* Whether a timer may have ended a wait that we cannot see, which takes no error for success. */
bool connection_may_have_misled(const struct descriptor *connection);
void connection_add_alias(struct descriptor *connection, int fd);

/* Each of these ends the visit. A dial is freed once it has connected, or its error is taken. */
void connection_leave(struct descriptor *connection);
int connection_take_error(struct descriptor *connection);
/* What connect returns for a dial that has ended. */
int connection_take_result(struct descriptor *connection);
/* The program has stopped caring. */
void connection_end(struct descriptor *connection);
/* Without its last descriptor, the call is abandoned. */
void connection_remove_alias(struct descriptor *connection);

/* Before the counts are reported: a connection whose opening is still watched is a success. */
void connections_settle_all(void);
void connections_abandon_all(void);
void connections_reset_after_fork(void);
