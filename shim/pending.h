/*
 * Ties dials to the program's descriptors. Work on one has three steps, all under the lock:
 * pending_visit finds it and checks that the descriptor is still that socket, dial functions move
 * it on, and pending_leave tells the timers and the other threads.
 */
#pragma once

#include "shim/descriptor.h"
#include "shim/runtime/dial.h"
#include "shim/timers.h"

struct pending {
    struct timer timer; /* first, so that a timer leads back here */
    struct dial dial;
    uint64_t identity; /* 0 while the record is free */
    int first_alias;   /* its descriptors are linked through the table */
    bool is_inherited; /* our parent drives it: we only keep its stray events from the program */
    bool is_unheard;   /* a thread may be asleep in epoll without knowing of the timer */
    bool was_stirred;  /* a timer has made it give events */
    struct pending *next_free;
};

/* What the caller knows about a first attempt that the visit may take over. */
struct visit {
    int consumed_error; /* the program's own call has just read this from the socket */
    bool error_stands;  /* and the program has seen it */
    bool is_uninvited;  /* the calling thread did not name this descriptor */
};

/* A new record for the program's connect, which the caller starts or adopts. NULL to stand aside.
 */
struct pending *pending_create(int fd, const struct connect_request *request, bool may_fail);

/* NULL if the descriptor is not watched, or no longer. */
struct pending *pending_visit(int fd, struct visit visit);

void pending_advance(struct pending *pending);

/* Whether a timer may have ended a wait that we cannot see, which then takes no error as success.
 */
bool pending_may_have_misled(const struct pending *pending);

/* After the program has learnt of the failure, or has stopped caring. The record is then free. */
void pending_end(struct pending *pending);

/* Ends the visit. The record is freed if its socket has connected. */
void pending_leave(struct pending *pending);

/* The error of a FAILED dial, consumed. It ends the record. */
int pending_take_error(struct pending *pending);

/* What connect returns for a dial that has ended. It ends the record. */
int pending_take_result(struct pending *pending);

void pending_add_alias(struct pending *pending, int fd);

/* Ends the visit. Without its last descriptor, the call is abandoned. */
void pending_remove_alias(struct pending *pending, int fd);

/* Needs no lock. */
bool pending_exist(void);

void pending_abandon_all(void);
void pending_reset_after_fork(void);
