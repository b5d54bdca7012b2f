/* The retry loop of calls that wait inside themselves: lookups and sends. */
#pragma once

#include "shim/core/call.h"

/* In place of an error: no attempt has been made yet, or the one made said nothing of the network.
 */
enum {
    ATTEMPT_NOT_MADE = INT32_MAX,
    ATTEMPT_VOID = INT32_MAX - 1
};

/* What struck an attempt that drew its own fault. */
struct strike {
    bool is_for_caller; /* set on the way in, if the caller counts the call whatever comes of it */
    bool is_counted;    /* in its destination's row, already */
    struct fault fault; /* otherwise, what the caller is to count */
    size_t bytes;
};

struct blocking_call {
    struct call call; /* filled in as call.h says */
    struct call_traits traits;
    int fd; /* the socket, which must stay the same one; -1 for a lookup */
    int entry_errno;

    /* Makes one attempt, or fakes the fault's failure, without the lock. Returns its error. */
    int (*attempt)(void *context, const struct fault *fault);
    /* Frees the result of an attempt that a hook has rejected. May be NULL. */
    void (*discard)(void *context);
    void *context;
    struct strike *strike;       /* where a send's attempts leave theirs */
    const struct answer *answer; /* where a lookup's attempts leave theirs */

    bool was_interrupted;
};

/*
 * Goes on from an attempt that ended with `error`. Returns the call's final error, with errno as
 * the last attempt left it.
 */
int blocking_run(struct blocking_call *blocking, int error);
