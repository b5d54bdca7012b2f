/* The retry loop of calls that wait inside themselves: lookups, sends and unix connects. */
#pragma once

#include "shim/core/call.h"

/* In place of an error: no attempt has been made yet, or the one made said nothing of the network.
 */
enum {
    ATTEMPT_NOT_MADE = INT32_MAX,
    ATTEMPT_VOID = INT32_MAX - 1
};

struct blocking_call {
    struct call call; /* filled in as call.h says */
    struct call_traits traits;
    int fd; /* the socket, which must stay the same one; -1 for a lookup */
    int entry_errno;

    /* Makes one attempt, or fakes the fault's failure, without the lock. Returns its error. */
    int (*attempt)(void *context, const struct fault *fault);
    /* Whether a failure can happen to this call at all. May be NULL. */
    bool (*can_fail_with)(void *context, int failure);
    /* Frees the result of an attempt that a hook has rejected. May be NULL. */
    void (*discard)(void *context);
    void *context;
    const struct answer *answer; /* where a lookup's attempts leave theirs */

    bool was_interrupted;
};

/*
 * Goes on from an attempt that ended with `error`. Returns the call's final error, with errno as
 * the last attempt left it.
 */
int blocking_run(struct blocking_call *blocking, int error);
