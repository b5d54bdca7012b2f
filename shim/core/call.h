/*
 * A call that has failed, or that needs care from its start. This is where the step function meets
 * the process: hooks, breaker, rate, faults, counts and log. Callers only make attempts and wait:
 *
 *     call_open
 *     repeat: call_begin_attempt, the attempt, call_end_attempt; wait until call_admit agrees
 *
 * A call that a siglongjmp leaves behind counts as abandoned.
 */
#pragma once

#include "policy/names.h"
#include "shim/core/breaker.h"
#include "shim/core/call_record.h"
#include "shim/core/hand_overs.h"
#include "shim/core/hint.h"

struct call_traits {
    bool is_udp;
    bool is_nonblocking;
};

/* Health goes by address, so that a name's live address does not vouch for its dead one. No lock.
 */
uint64_t call_health_key(const struct destination *destination);

/* Settles the policy, which the call then keeps, unless it loses its retries altogether. */
void call_open(struct call *call, struct call_traits traits);

/* The program's own limit, as a point in time. It can only shorten the deadline. */
void call_limit(struct call *call, int64_t limit_ns);

/* Makes the attempt under way the last. */
void call_exempt(struct call *call, enum reason reason);

void call_begin_attempt(struct call *call, int64_t now_ns);

/* What the fault rules would do to the attempt that has begun; call_inject commits to it. */
struct fault call_draw_fault(const struct call *call, int64_t now_ns);
void call_inject(struct call *call, const struct fault *fault, int64_t now_ns);

/* Whether the attempt that has just failed is the last, whatever its error turns out to be. */
bool call_is_on_last_attempt(struct call *call, int64_t now_ns);

/*
 * Any verdict but VERDICT_RETRY ends the call; `retry.error` is then the program's result, and
 * otherwise `retry.due_ns` is when to ask call_admit. `answer` is a successful lookup's.
 */
enum verdict call_end_attempt(struct call *call, int error, const struct answer *answer,
                              int64_t now_ns);

/*
 * Whether the retry may start now. If not, `retry.due_ns` says when to ask again, unless this has
 * ended the call with its last error, as it may a connect.
 */
bool call_admit(struct call *call, int64_t now_ns);

/* Ends the call between attempts, as a failure with its last error. */
void call_give_up(struct call *call, enum reason reason, int64_t now_ns);

/* The attempt said nothing about the network. If nothing else happened, there was no call. */
void call_void(struct call *call, int64_t now_ns);

/* The program stopped waiting. Does nothing if the call has ended. */
void call_abandon(struct call *call, int64_t now_ns);

/* A first attempt that succeeded needs no call, and no lock. This is what it is counted under. */
struct tally {
    struct count_row *row;
    uint64_t health_key;
};

struct tally call_tally_for(const struct destination *destination);

/* Counts it as a recovery instead, if it ends a walk that has waited. */
bool call_count_as_recovery(struct count_row *row);

/* Counts it, and ends any pause. */
ALWAYS_INLINE void call_note_plain_success(struct tally tally)
{
    if (likely(tally.row != PEEK(hand_overs_next_row)) || !call_count_as_recovery(tally.row))
        counts_add_plain_successes(tally.row, 1);
    breaker_note_plain_success(tally.row, tally.health_key);
    hint_forget();
}

/* The same for one that has just ended, which may also bring the state file up to date. */
void call_count_plain_success(const struct destination *destination, int64_t stopwatch);
