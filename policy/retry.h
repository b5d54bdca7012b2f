/*
 * The step function: an attempt ended so; stop, or try again when? Blocking calls, pending sockets
 * and the supervisor all drive it.
 */
#pragma once

#include "policy/base/hash.h"
#include "policy/config/policy.h"
#include "policy/config/rule.h"
#include "policy/reason.h"

/* Starts as all zero. */
struct backoff {
    int64_t waits;
    int64_t nominal_ns;  /* the last wait before jitter */
    int64_t previous_ns; /* the last wait after it */
};

/* With a NULL `random`, gives the longest wait that chance allows. */
int64_t backoff_next_ns(struct backoff *backoff, const struct policy *policy,
                        struct random *random);

/* The failures that are left alone, because a retry would harm the program or only delay it. */

/* What the interceptor found out about a call. */
struct circumstances {
    bool is_stream;
    bool is_unrepeatable; /* a corked, zero-copy or Fast Open send */
    bool is_health_check; /* a connect that holds back the last packet of its handshake */
    bool is_own_name;     /* a lookup of this machine's host name */
};

/* Errors that no setting and no hook may retry. */
bool is_never_retried(enum call_kind kind, const struct circumstances *circumstances, int error);

/* Why no failure to this destination is retried, or REASON_NONE. */
enum reason destination_exemption(const struct destination *destination,
                                  const struct circumstances *circumstances, enum match match);

/* Whether the error only says that this host has no IPv6. */
bool means_no_ipv6(const struct destination *destination, enum match match, int error);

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

/* Brings the deadline forward to this point in time, unless it is earlier already. */
void retry_limit(struct retry *retry, int64_t limit_ns);

/* Whether `on` lists the error. */
bool retry_is_listed(const struct retry *retry, int error);

/* Whether the attempt under way is the last, however it fails. */
bool retry_is_on_last_attempt(const struct retry *retry, int64_t now_ns);

/* Whether the call gave up because it had retried for all that its policy allows. */
bool retry_is_used_up(const struct retry *retry);
