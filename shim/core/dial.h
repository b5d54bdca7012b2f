/*
 * The state machine of one connect, TCP or unix. It never waits: its status says what to wait for
 * and until when, and its owner then calls dial_advance. The lock must be held.
 *
 *                 +------------ a fault's latency -----> DELAYED
 *                 |                                       |   |
 *     start --> attempt --> CONNECTING <------------------+   | an injected error
 *                 ^           |    |  ^                       |
 *                 |           |    v  | after a probe         |
 *                 | due       |  CHECKING ---> connected      |
 *                 |           v    | not ready                |
 *              WAITING <-- failure <--------------------------+
 *                             |
 *                             +--> failed
 *
 * While WAITING or DELAYED the socket is parked, unless the program is blocked in connect and so
 * cannot look, or has a connection whose server has turned it away for now.
 */
#pragma once

#include "policy/ready.h"
#include "shim/core/call.h"
#include "shim/core/timers.h"
#include "shim/os/socket.h"

#include <sys/uio.h>

/* A shorter wait is more likely one turn of a loop than the program's time-out. */
#define SHORTEST_OWN_TIMEOUT_NS (500 * MILLISECOND)

struct dial;

enum dial_outcome {
    DIAL_UNDER_WAY,
    DIAL_CONNECTED, /* also when the server never became ready, and the call has failed */
    DIAL_FAILED
};

struct dial_status {
    enum dial_outcome outcome;
    short events;    /* of poll, on the socket; 0 if only time can move the dial on */
    int64_t wake_ns; /* UNLIMITED if only an event can */
    bool is_held;    /* the program is blocked in connect, or that call can give the outcome */

    /* While a server's readiness is checked, the socket is connected and the dial under way. */
    bool is_shown;  /* the program has been told, or may be told, that it is connected */
    bool is_silent; /* it has sent nothing yet */
    short allowed;  /* POLLOUT if it may offer its opening, and POLLIN if it may read */
    short masked;   /* POLLIN and POLLOUT, where the socket has events that it must not see */
};

/* Where the program is as the dial begins. */
enum dial_caller {
    CALLER_BLOCKED,     /* in a connect that waits for the outcome, until dial_release */
    CALLER_IN_CONNECT,  /* in one that waits for nothing */
    CALLER_AWAY,        /* its connect has returned */
    CALLER_SAW_FAILURE, /* and it has read the error */
};

struct dial_request {
    int fd;
    const struct sockaddr *peer; /* copied */
    socklen_t length;
    struct tuning tuning;
    connect_function *connect_by; /* for real attempts; NULL asks the kernel directly */
    enum dial_caller caller;
    bool sees_opening;  /* the owner passes the program's sends through dial_send */
    bool may_be_in_use; /* so if the first attempt succeeds, its readiness is not checked */
    const struct probe_login *login; /* may be NULL; not copied */
};

/*
 * NULL without memory. The call has its destination; the owner adds what else call.h asks for, and
 * then uses one of the next three functions.
 */
struct dial *dial_new(const struct dial_request *request);
/* Makes the first attempt. */
void dial_start(struct dial *dial, int64_t now_ns);
/* Goes on from a first attempt that gave `result`: 0, EINPROGRESS or an error. */
void dial_adopt(struct dial *dial, int result, int64_t now_ns);
/* Another process drives the socket. This dial only follows it, and counts nothing. */
void dial_look_on(struct dial *dial, int last_error);

void dial_advance(struct dial *dial, int64_t now_ns);
/* True if `wake_ns` could be put off without touching the socket, which spares a dial_advance. */
bool dial_postpone(struct dial *dial, int64_t now_ns);
/*
 * Sets the owner's timer for `wake_ns`, or in line for later while the rate puts its crowd off.
 * Either way it fires by `limit_ns`.
 */
void dial_set_timer(struct dial *dial, struct timer *timer, int64_t limit_ns);
struct dial_status dial_status(const struct dial *dial);
struct call *dial_call(struct dial *dial);
/* Any descriptor of the socket will do, and -1 while the owner has none. */
void dial_use_descriptor(struct dial *dial, int fd);
/* Whether waiters may have seen events that mean nothing, since this was last asked. */
bool dial_take_disturbance(struct dial *dial);
/* Whether it is between a failed attempt and the next. */
bool dial_is_waiting(const struct dial *dial);
/* When a handshake began that the dial will never cut short; otherwise UNLIMITED. */
int64_t dial_silent_since_ns(const struct dial *dial);

/* Offers bytes while that is `allowed`. Returns how many it has sent; else ask the status again. */
size_t dial_send(struct dial *dial, const struct iovec *pieces, size_t count, int64_t now_ns);
/* The program uses its connection in a way that we cannot follow, so the attempt stands. */
void dial_stop_watching(struct dial *dial, int64_t now_ns);

/* The program has left connect, and may look at the socket. */
void dial_release(struct dial *dial, int64_t now_ns);
/*
 * The program is about to read SO_ERROR, so a failure that it may have seen must now stand: one
 * that the socket shows, or with `may_be_misled` an earlier one.
 */
void dial_advance_for_reader(struct dial *dial, bool may_be_misled, int64_t now_ns);
/* The program's own time-out has come. It gets the last real error instead, if there is one. */
void dial_time_out(struct dial *dial, int64_t now_ns);
/* Makes the attempt under way the last, or else one last attempt at once. */
void dial_finish(struct dial *dial, enum reason reason, int64_t now_ns);
/* The name has a new address, which the next attempt will use. */
void dial_move(struct dial *dial, const struct address *address);
/* For a waiter that knows no timer: ends its sleep now, or when the handshake is to be cut. */
void dial_wake_waiters(struct dial *dial);

/* Around the program's own use of the socket's options, so that it sees and sets its own values. */
void dial_lend_options(struct dial *dial);
/* `changes` has the tuned options that the program has just set; it may be NULL. */
void dial_reclaim_options(struct dial *dial, const struct tuning *changes);

/* Consumes the error of a failed dial, as reading SO_ERROR does. */
int dial_take_error(struct dial *dial, int64_t now_ns);
/* What connect returns once the dial has ended, or is shown. It leaves the socket as connect would.
 */
int dial_take_result(struct dial *dial, int64_t now_ns);
/* The program is done with the socket: counts the call as far as it got, and stops. */
void dial_abandon(struct dial *dial, int64_t now_ns);
/* Does nothing to the socket or the call. */
void dial_free(struct dial *dial);

extern _Atomic unsigned dial_count;

/* Needs no lock. */
static inline bool dials_exist(void)
{
    return dial_count > 0;
}

void dials_reset_after_fork(void);
