/*
 * The state machine of one TCP connect. It never waits: its owner calls dial_advance when the
 * socket has an event or `wake_ns` has come.
 *
 *                 +------------ a fault's latency -----> DELAYED
 *                 |                                       |   |
 *     start --> attempt --> CONNECTING <------------------+   | an injected error
 *                 ^           |      \                        |
 *                 | due       |       +--> CONNECTED          |
 *                 |           v                               |
 *              WAITING <-- failure <--------------------------+
 *                             |
 *                             +--> FAILED
 *
 * While WAITING or DELAYED the socket is parked, unless the dial is held: the program is then
 * blocked in connect and cannot look.
 */
#pragma once

#include "shim/core/call.h"
#include "shim/os/parking.h"
#include "shim/os/socket.h"

enum dial_phase {
    DIAL_CONNECTING,
    DIAL_WAITING,
    DIAL_DELAYED,
    DIAL_CONNECTED,
    DIAL_FAILED
};

struct dial {
    /* The owner zeroes the dial, and fills these in; the call as call.h says. */
    struct call call;
    int fd; /* any descriptor of the socket; the owner may change it between calls */
    union inet_sockaddr peer;
    struct tuning tuning;
    connect_function *connect_by; /* for real attempts; NULL asks the kernel directly */
    bool is_held;
    bool first_failure_stands; /* the program has seen it already */
    bool answers_at_once; /* the program is inside connect; cleared unless that ends the call */

    enum dial_phase phase;
    int64_t wake_ns;    /* UNLIMITED if only an event can move it on */
    bool was_disturbed; /* waiters may have seen events that mean nothing; the owner clears it */

    struct parking parking;
    int64_t attempt_began_ns;
    int64_t cut_ns;   /* when the attempt under way is dropped */
    int64_t limit_ns; /* when the program's own patience ends */
    int delayed_failure;
    bool holds_wakeup_error;
};

/* Opens the call and makes its first attempt. */
void dial_start(struct dial *dial, int64_t now_ns);

/* Opens the call after a first attempt that gave `result`: 0, EINPROGRESS or an error. */
void dial_adopt(struct dial *dial, int result, int64_t now_ns);

void dial_advance(struct dial *dial, int64_t now_ns);

/* True if `wake_ns` could be put off without touching the socket, which spares a dial_advance. */
bool dial_postpone(struct dial *dial, int64_t now_ns);

/*
 * The program is about to read SO_ERROR, so a failure that it may have seen must now stand: one
 * that the socket shows, or with `may_be_misled` an earlier one.
 */
void dial_advance_for_reader(struct dial *dial, bool may_be_misled, int64_t now_ns);

/* The program has left connect, and may look at the socket. */
void dial_release(struct dial *dial, int64_t now_ns);

/*
 * Wakes the socket's waiters with an error that is not one. The next dial_advance parks it again.
 */
void dial_wake_waiters(struct dial *dial);

/* Has the kernel end the attempt under way at its time-out, for a waiter that knows no timer. */
void dial_set_backstop(struct dial *dial);

/* The program has set an option that bounds its patience. */
void dial_review_limit(struct dial *dial);

/* Consumes the error of a FAILED dial, as reading SO_ERROR does. */
int dial_take_error(struct dial *dial, int64_t now_ns);

/* What connect returns once the dial has ended. It leaves the socket as connect would. */
int dial_take_result(struct dial *dial, int64_t now_ns);

/* The program is done with the socket: counts the call as far as it got, and stops. */
void dial_abandon(struct dial *dial, int64_t now_ns);

static inline bool dial_has_ended(const struct dial *dial)
{
    return dial->phase == DIAL_CONNECTED || dial->phase == DIAL_FAILED;
}

static inline bool dial_is_resting(const struct dial *dial)
{
    return dial->phase == DIAL_WAITING || dial->phase == DIAL_DELAYED;
}
