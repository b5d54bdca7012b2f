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
    struct program program;
    struct destination destination;
    int fd;            /* borrowed while the call is HELD_WAITING */
    struct dial *dial; /* NULL until it needs one */
    bool is_nonblocking;
    int64_t patience_ends_ns; /* by SO_SNDTIMEO */

    enum held_state state;
    uint64_t socket_identity;
    int64_t wake_ns;
    bool was_interrupted;
    int answer; /* once HELD_ANSWERED */
};

/* The first two return an answer (see request.h); with ANSWER_NOT_YET they set `wake_ns`. */
int held_start(struct held *held); /* without the runtime's lock; the others have it */
int held_advance(struct held *held, int64_t now_ns);
/* When a signal gives the socket back to the program, and when the call restarts. */
void held_suspend(struct held *held, int64_t now_ns);
void held_resume(struct held *held);

bool unix_is_ours_to_hold(struct held *held);
/* A connect_function that only finds out whether the connect of `unix_probed` would succeed. */
int unix_probe(int fd, const struct sockaddr *address, socklen_t length);
extern const struct held *unix_probed;
