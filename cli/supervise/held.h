/* A connect whose caller waits for our answer, and the two ways of working on one. */
#pragma once

#include "cli/supervise/request.h"
#include "shim/core/dial.h"

enum held_state {
    HELD_WAITING,
    /* In these two it is kept for a while, because the kernel may restart the call. */
    HELD_INTERRUPTED,
    HELD_ANSWERED,
};

struct held {
    struct request request;
    const struct transport *transport;
    struct program program;
    /* `fd` is borrowed while the call is HELD_WAITING. A unix connect needs only part of this. */
    struct dial dial;
    bool is_nonblocking;
    int64_t patience_ends_ns; /* by SO_SNDTIMEO */

    enum held_state state;
    uint64_t socket_identity;
    int64_t wake_ns;
    bool was_interrupted;
    int answer; /* once HELD_ANSWERED */
};

/* `start` and `advance` return an answer (see request.h); with ANSWER_NOT_YET they set `wake_ns`.
 */
struct transport {
    int (*start)(struct held *held); /* without the runtime's lock; the others have it */
    int (*advance)(struct held *held, int64_t now_ns);
    /* When a signal gives the socket back to the program, and when the call restarts. Or NULL. */
    void (*suspend)(struct held *held, int64_t now_ns);
    void (*resume)(struct held *held);
};

extern const struct transport tcp_transport;
extern const struct transport unix_transport;
