/*
 * A non-blocking connect that is under way and has not failed. That is still the healthy path, so
 * seeing it through takes no lock and no system call. If it fails, pending.c takes it over.
 */
#pragma once

#include "policy/counts.h"
#include "shim/core/dial.h"
#include "shim/core/timers.h"
#include "shim/fd/descriptor.h"

void first_attempt_begin(int fd, const struct connect_request *request,
                         const struct destination *destination);

/* These two return false if the descriptor was not on its first attempt. */
bool first_attempt_succeeded(struct descriptor *descriptor);
bool first_attempt_abandoned(struct descriptor *descriptor);

/* Memory for pending records, which cannot come from the host's allocator. Under the lock. */

/*
 * Ties dials to the program's descriptors. Work on one has three steps, all under the lock:
 * connection_visit finds it and checks that the descriptor is still that socket, dial functions
 * move it on, and connection_leave tells the timers and the other threads.
 */

struct connection {
    struct timer timer; /* first, so that a timer leads back here */
    struct dial dial;
    uint64_t identity; /* 0 while the record is free */
    int first_alias;   /* its descriptors are linked through the table */
    bool is_inherited; /* our parent drives it: we only keep its stray events from the program */
    bool waiter_may_miss_timer; /* a thread may be asleep in epoll without knowing of the timer */
    bool timer_caused_events;   /* a timer has made it give events */
    struct connection *next_free;
};

/* What the caller knows about a first attempt that the visit may take over. */
struct visit {
    int consumed_error; /* the program's own call has just read this from the socket */
    bool error_stands;  /* and the program has seen it */
    bool is_uninvited;  /* the calling thread did not name this descriptor */
};

/* A new record for the program's connect, which the caller starts or adopts. NULL to stand aside.
 */
struct connection *connection_create(int fd, const struct connect_request *request, bool may_fail);

/* NULL if the descriptor is not watched, or no longer. */
struct connection *connection_visit(int fd, struct visit visit);

void connection_advance(struct connection *connection);

/* Whether a timer may have ended a wait that we cannot see, which then takes no error as success.
 */
bool connection_may_have_misled(const struct connection *connection);

/* After the program has learnt of the failure, or has stopped caring. The record is then free. */
void connection_end(struct connection *connection);

/* Ends the visit. The record is freed if its socket has connected. */
void connection_leave(struct connection *connection);

/* The error of a FAILED dial, consumed. It ends the record. */
int connection_take_error(struct connection *connection);

/* What connect returns for a dial that has ended. It ends the record. */
int connection_take_result(struct connection *connection);

void connection_add_alias(struct connection *connection, int fd);

/* Ends the visit. Without its last descriptor, the call is abandoned. */
void connection_remove_alias(struct connection *connection, int fd);

/* Needs no lock. */
bool connections_exist(void);

void connection_abandon_all(void);
void connection_reset_after_fork(void);
