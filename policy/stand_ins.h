/*
 * A stand-in is a destination that the program would try if it were given its error. A failure is
 * retried only while no stand-in would take the call. This is what that rule has to remember.
 */
#pragma once

#include "policy/retry.h"

/* The hash of a destination's name, or of its address if it has none. */
uint64_t host_hash(const struct destination *destination);

/* Never 0. `host` is a host_hash or an address_hash, and a lookup's port is 0. */
uint64_t endpoint_key(uint64_t host, uint16_t port);

static inline uint64_t endpoint_of(const struct destination *destination)
{
    return endpoint_key(host_hash(destination), destination->port);
}

static inline uint64_t address_key(const struct address *address, uint16_t port)
{
    return endpoint_key(address_hash(address), port);
}

/* What the program has tried so far for one connection. It will not go back to any of that. */

enum {
    WALK_KEYS = 16
};

/* Starts as all zero. */
struct walk {
    int64_t started_ns;
    int64_t deadline_ns;
    int64_t retries;
    uint32_t passed[WALK_KEYS]; /* the latest */
    uint16_t key_count;
    uint16_t hosts;
    bool was_handed_over; /* its last call ended for a stand-in's sake */
};

/* Whether the next call's success is a recovery, even at its first attempt. */
static inline bool walk_has_waited(const struct walk *walk)
{
    return walk->was_handed_over && walk->retries > 0;
}

bool walk_has_passed(const struct walk *walk, uint64_t key);

/* Adds a call that has failed. */
void walk_pass(struct walk *walk, const struct retry *retry);

/* Leaves a call only what the walk before it has not used up, of time and of retries. */
void walk_share_budget(const struct walk *walk, struct retry *retry);

/* Coming back to something that has been passed begins a new walk. */
bool walk_goes_on_to(const struct walk *walk, const struct destination *destination);

/* What has lately been seen of one address and port. */

enum probe_answer {
    PROBE_SILENT,
    PROBE_REFUSED,
    PROBE_LISTENS
};

/* Starts as all zero. */
struct sighting {
    int64_t failed_ns; /* 0 once it is seen to listen */
    int64_t next_probe_ns;
    int64_t handed_over_ns; /* when the program last got its error for a stand-in's sake */
};

/* A real attempt counts as a probe. */
void sighting_note(struct sighting *sighting, enum probe_answer answer, bool is_loopback,
                   int64_t now_ns);

/* When in doubt it is not: the program is better off moving on than waiting. */
bool sighting_is_failing(const struct sighting *sighting, int64_t now_ns);

/*
 * A proxy leaves out an upstream that has given it an error, even once that is back, so it is no
 * stand-in until the proxy has dialled it again.
 */
bool sighting_is_shunned(const struct sighting *sighting, int64_t dialled_ns, int64_t now_ns);

/* What a program has been seen to do when one destination fails. State files store this. */

enum {
    MAX_LINKS = 6
};

/* Starts as all zero. Each word is harmless whatever the others hold. */
struct habits {
    uint64_t tried_against;    /* the endpoint that prompted the one trial, or its own; else 0 */
    uint64_t links[MAX_LINKS]; /* an endpoint key, plus a confidence in its lowest three bits */
};

/* 0 for an unused link. */
uint64_t link_endpoint(uint64_t link);

/* Whether the link may still be a coincidence. */
bool link_is_weak(uint64_t link);

/* Changes the confidence that the program fails over to `endpoint`. At 0 the link is forgotten. */
void habits_adjust(struct habits *habits, uint64_t endpoint, int change);

/*
 * A time-out that is hidden in an event loop shows only when the program abandons a call. So does
 * a one-off cancellation, which a call that waits for longer gives away.
 */

/* Starts as all zero. */
struct patience {
    int64_t timeout_ns; /* 0 if none is known */
    int64_t learnt_ns;
    int64_t longest_wait_ns;
    uint64_t successes; /* of the destination, when it was learnt */
    bool is_confirmed;  /* by a later call; until then it ends with the outage */
};

/* Shorter waits are races between addresses, or polls. */
#define SHORTEST_TIMEOUT_NS (450 * MILLISECOND)

void patience_note_waiting(struct patience *patience, int64_t waited_ns);
void patience_note_abandoned(struct patience *patience, int64_t started_ns, uint64_t successes,
                             int64_t now_ns);

/* When a call has to end so that its error comes before the time-out; or UNLIMITED. */
int64_t patience_end_ns(const struct patience *patience, int64_t started_ns, uint64_t successes);
