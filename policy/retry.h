/*
 * The step function: an attempt ended so; stop, or try again when? Blocking calls, pending sockets
 * and the supervisor all drive it.
 */
#pragma once

#include "policy/backoff.h"
#include "policy/exemption.h"

enum verdict {
    VERDICT_ACCEPT,
    VERDICT_RETRY,
    VERDICT_GIVE_UP
};

struct retry {
    /* Filled in before the first step. */
    struct destination destination;
    struct circumstances circumstances;
    struct policy policy;
    enum match match;
    enum reason exemption; /* once set, the attempt under way is the last */
    int64_t started_ns;

    /* Kept by the step function, and zero before it. */
    int64_t attempts; /* that have ended */
    struct backoff backoff;
    int error;          /* of the last attempt */
    enum reason reason; /* after VERDICT_GIVE_UP */
    int64_t due_ns;     /* after VERDICT_RETRY */
};

/* A second opinion, as hooks give. To reject a success it must also set `retry->error`. */
struct reviewer {
    enum verdict (*review)(void *context, struct retry *retry, enum verdict verdict);
    void *context;
};

/* `error` is 0 for a success. `reviewer` may be NULL, and so may `random` (see backoff.h). */
enum verdict retry_step(struct retry *retry, int error, int64_t now_ns, struct random *random,
                        const struct reviewer *reviewer);

int64_t retry_deadline_ns(const struct retry *retry);

/* Whether `on` lists the error. */
bool retry_is_listed(const struct retry *retry, int error);

/* Whether the attempt under way is the last, however it fails. */
bool retry_is_on_last_attempt(const struct retry *retry, int64_t now_ns);

/* Whether the call gave up because it had retried for all that its policy allows. */
bool retry_is_used_up(const struct retry *retry);
