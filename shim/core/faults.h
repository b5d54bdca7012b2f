/* Asks every fault rule in force what it does to an attempt, or to an established connection. */
#pragma once

#include "policy/config/rule.h"
#include "policy/flow.h"

/* For a connect or a lookup. */
struct fault faults_draw(const struct destination *destination, const struct program *program,
                         int64_t now_ns);

/* After the rules have changed. Nothing below this needs the lock. */
void faults_review(void);

/* Changes with the rules. */
extern _Atomic uint32_t faults_version;

/* If so, rules that have been replaced must not be freed. */
bool faults_are_being_read(void);

/* The time of clock_now_ns, without its system call. Good once a send or recv rule is in force. */
int64_t faults_now_ns(void);

/* When a stall or a `down` next begins or ends, or UNLIMITED. */
int64_t faults_next_outage_change_ns(int64_t now_ns);

enum {
    MAX_LOTS = 8
};

/* A connection as the rules see it. */
struct route {
    struct destination peer;
    struct destination local; /* `is_accepted` is set in it unless we saw the socket connect */
    bool is_accepted;
    struct flow sends;
    struct flow receives;
    _Atomic uint32_t requests; /* sends that have begun */
    _Atomic uint32_t answered; /* one more than `requests` at the last receive */
    /* The ordinals that rules have given to the connection as a whole, each under half a key. */
    _Atomic uint64_t lots[MAX_LOTS];
    unsigned lots_drawn;
};

static inline struct flow *route_flow(struct route *route, enum call_kind kind)
{
    return kind == CALL_SEND ? &route->sends : &route->receives;
}

/* Whether what it receives next is the start of an answer. */
static inline bool route_awaits_answer(const struct route *route)
{
    return route->answered != route->requests + 1;
}

/* What the lasting rules impose on one direction just now. */
struct terms {
    struct fault fault; /* without a latency, which goes into the draw */
    int64_t bandwidth;  /* 0 for no limit */
    int64_t bytes_left; /* until a rule's `bytes` is reached, or UNLIMITED */
    int64_t change_ns;  /* when a window next opens or closes, or UNLIMITED */
    bool counts_bytes;
    bool may_strike_midway; /* a receive that is blocked by then */
};

bool faults_cover(const struct route *route);

/*
 * Completes `draw`. `peer` is the route's, or the one that a datagram names.
 * A connection's first draw and a count that processes share take the lock.
 */
struct terms faults_judge(struct route *route, const struct destination *peer, enum call_kind kind,
                          struct draw *draw, int64_t now_ns);
