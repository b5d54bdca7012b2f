/*
 * Finds out whether a server that has accepted is also ready, for a dial. It either probes on the
 * program's socket before the program may use it, or watches the program's own opening and the
 * answer to it. It never waits, and never takes an answer that the program may yet need.
 */
#pragma once

#include "policy/ready.h"
#include "policy/retry.h"

#include <sys/uio.h>

enum check_step {
    STEP_NONE,
    STEP_PROBING,
    STEP_DRAINING, /* the probe has its verdict, and ends politely */
    STEP_LASTING,  /* the connection must speak, or last */
    STEP_OPENING,  /* the program may send, and the answer is ours to see first */
    STEP_MUFFLED,  /* the same, but something has come that it must not hear of yet */
    STEP_PASSING,  /* it may read the answer to a preamble, and then opens anew */
    STEP_PINGING,  /* its send waits for the answer to our PING */
};

enum check_verdict {
    CHECK_GOES_ON,
    CHECK_READY,
    CHECK_NOT_READY,
    CHECK_RECONNECT /* the attempt goes on with a new connection */
};

/* Starts as all zero but for the first three. */
struct ready_check {
    const struct retry *retry;
    const struct probe_login *login; /* may be NULL */
    bool sees_opening;               /* the owner offers us the program's sends */

    enum check_step step;
    int64_t since_ns; /* of the step */
    int64_t wake_ns;
    bool is_shown;   /* the program has been told that it is connected */
    bool has_probed; /* in this attempt */
    bool needs_postgres_probe;
    bool probe_passed;
    unsigned children; /* of the process, when the program was shown its connection */

    /* The opening, which may hold a password. */
    char *opening;
    size_t length;
    bool has_session;       /* the server has acted on a preamble, so no other connection will do */
    bool may_owe_replies;   /* so the next one need not be the answer to a PING */
    size_t refusal_length;  /* of Redis, which is asked again on the same connection */
    uint64_t bytes_sent;    /* by us, on this connection */
    uint64_t bytes_skipped; /* that had arrived before the opening */
};

/* Whether a connect that goes well still needs a dial, to be checked. Call it without the lock. */
bool ready_check_is_wanted(const struct destination *destination);

/* Whether a handshake will need our attention, though the program may not be waiting for it. */
bool ready_check_acts_on_handshake(const struct ready_check *check);
/* The program's waits cannot tell us of what they are kept from seeing, so we look by the clock. */
int64_t ready_check_next_look_ns(int64_t since_ns, int64_t now_ns);
/* The handshake is done. The verdict is CHECK_GOES_ON or CHECK_READY. */
enum check_verdict ready_check_begin(struct ready_check *check, int fd, int64_t now_ns);
enum check_verdict ready_check_advance(struct ready_check *check, int fd, int64_t now_ns);
/* A later attempt, on the connection that was not ready. */
enum check_verdict ready_check_ask_again(struct ready_check *check, int fd, int64_t now_ns);
/* The program sends. `*taken` gets how much has gone out for it, which may be nothing. */
enum check_verdict ready_check_send(struct ready_check *check, int fd, const struct iovec *pieces,
                                    size_t count, size_t *taken, int64_t now_ns);

/* The call has ended. Gives a new connection the opening, unwatched. */
void ready_check_replay(struct ready_check *check, int fd);
/* Wipes the opening. */
void ready_check_end(struct ready_check *check);

/* Whether the connection is ours alone, and of no use to the program. */
static inline bool ready_check_is_probing(const struct ready_check *check)
{
    return check->step == STEP_PROBING || check->step == STEP_DRAINING;
}
