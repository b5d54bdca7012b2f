#include "policy/stand_ins.h"

#include "policy/base/hash.h"

#define FAILURE_HOLDS_NS SECOND
#define PROBE_INTERVAL_NS (100 * MILLISECOND)
#define LOOPBACK_PROBE_INTERVAL_NS (10 * MILLISECOND)
/* A probe that gets no answer has cost its caller a wait. */
#define SILENT_PROBE_INTERVAL_NS (500 * MILLISECOND)
/* nginx's fail_timeout, which it counts in whole seconds. */
#define SHUN_NS (11 * SECOND)
#define CONFIRMED_TIMEOUT_HOLDS_NS HOUR
#define UNCONFIRMED_TIMEOUT_HOLDS_NS MINUTE

#define CONFIDENCE_MASK UINT64_C(7)

uint64_t host_hash(const struct destination *destination)
{
    return destination->name[0] ? hash_span(span_of(destination->name))
                                : address_hash(&destination->address);
}

uint64_t endpoint_key(uint64_t host, uint16_t port)
{
    return (hash_mix(host, port) | UINT64_C(1) << 63) & ~CONFIDENCE_MASK;
}

bool walk_has_passed(const struct walk *walk, uint64_t key)
{
    for (int i = 0; i < WALK_KEYS; i++)
        if (walk->passed[i] == key >> 32)
            return true;
    return false;
}

static bool pass(struct walk *walk, uint64_t key)
{
    bool is_new = !walk_has_passed(walk, key);
    if (is_new)
        walk->passed[walk->key_count++ % WALK_KEYS] = (uint32_t)(key >> 32);
    return is_new;
}

static uint64_t exact_key(const struct destination *destination)
{
    return destination->has_address ? address_key(&destination->address, destination->port)
                                    : endpoint_of(destination);
}

void walk_pass(struct walk *walk, const struct retry *retry)
{
    const struct destination *destination = &retry->destination;
    if (walk->key_count == 0)
        walk->started_ns = retry->started_ns;
    walk->deadline_ns = retry_deadline_ns(retry);
    walk->retries += retry->backoff.waits;
    walk->was_handed_over = reason_is_stand_in(retry->reason);
    walk->hosts += pass(walk, endpoint_of(destination));
    pass(walk, exact_key(destination));
}

void walk_share_budget(const struct walk *walk, struct retry *retry)
{
    struct policy *policy = &retry->policy;
    if (walk->key_count == 0)
        return;
    retry_limit(retry,
                larger(walk->deadline_ns, capped_sum(walk->started_ns, policy->deadline_ns)));
    if (walk->retries >= policy->attempts - 1)
        retry->exemption = REASON_ATTEMPTS;
    else if (policy->attempts != UNLIMITED)
        policy->attempts -= walk->retries;
}

bool walk_goes_on_to(const struct walk *walk, const struct destination *destination)
{
    return !walk_has_passed(walk, exact_key(destination));
}

void sighting_note(struct sighting *sighting, enum probe_answer answer, bool is_loopback,
                   int64_t now_ns)
{
    if (answer != PROBE_SILENT)
        sighting->failed_ns = answer == PROBE_REFUSED ? now_ns : 0;
    sighting->next_probe_ns =
        now_ns + (answer == PROBE_SILENT                   ? SILENT_PROBE_INTERVAL_NS
                  : answer == PROBE_REFUSED && is_loopback ? LOOPBACK_PROBE_INTERVAL_NS
                                                           : PROBE_INTERVAL_NS);
}

bool sighting_is_failing(const struct sighting *sighting, int64_t now_ns)
{
    return sighting->failed_ns != 0 && now_ns - sighting->failed_ns < FAILURE_HOLDS_NS;
}

bool sighting_is_shunned(const struct sighting *sighting, int64_t dialled_ns, int64_t now_ns)
{
    return sighting->handed_over_ns != 0 && dialled_ns <= sighting->handed_over_ns &&
           now_ns - sighting->handed_over_ns < SHUN_NS;
}

uint64_t link_endpoint(uint64_t link)
{
    return link & CONFIDENCE_MASK ? link & ~CONFIDENCE_MASK : 0;
}

bool link_is_weak(uint64_t link)
{
    return (link & CONFIDENCE_MASK) < 3;
}

void habits_adjust(struct habits *habits, uint64_t endpoint, int change)
{
    uint64_t *link = habits->links;
    for (int i = 1; i < MAX_LINKS && link_endpoint(*link) != endpoint; i++)
        if (link_endpoint(habits->links[i]) == endpoint ||
            (habits->links[i] & CONFIDENCE_MASK) < (*link & CONFIDENCE_MASK))
            link = &habits->links[i];
    bool is_known = link_endpoint(*link) == endpoint;
    int64_t confidence = (is_known ? (int64_t)(*link & CONFIDENCE_MASK) : 0) + change;
    if (confidence > 0)
        *link = endpoint | (uint64_t)smaller(confidence, CONFIDENCE_MASK);
    else if (is_known)
        *link = 0;
}

/* Timers fire late and calls are noticed late, by about this much at most. */
static int64_t slack_ns(int64_t timeout_ns)
{
    return larger(timeout_ns / 10, 100 * MILLISECOND);
}

void patience_note_waiting(struct patience *patience, int64_t waited_ns)
{
    patience->longest_wait_ns = larger(patience->longest_wait_ns, waited_ns);
    if (waited_ns > patience->timeout_ns + slack_ns(patience->timeout_ns))
        patience->timeout_ns = 0;
}

void patience_note_abandoned(struct patience *patience, int64_t started_ns, uint64_t successes,
                             int64_t now_ns)
{
    int64_t waited_ns = now_ns - started_ns;
    patience_note_waiting(patience, waited_ns);
    if (waited_ns < SHORTEST_TIMEOUT_NS ||
        patience->longest_wait_ns > waited_ns + slack_ns(waited_ns))
        return;
    /* Calls that are dropped together may be one cancellation. Only a timer repeats itself. */
    bool is_known = patience->timeout_ns != 0;
    bool is_repeat = is_known && now_ns - patience->learnt_ns > slack_ns(waited_ns);
    patience->is_confirmed = is_repeat || (is_known && patience->is_confirmed);
    if (is_repeat || !is_known)
        patience->learnt_ns = now_ns;
    patience->timeout_ns = waited_ns;
    patience->successes = successes;
}

/* Until it is confirmed, the calls that were already waiting go on, and so put it to the test. */
int64_t patience_end_ns(const struct patience *patience, int64_t started_ns, uint64_t successes)
{
    int64_t slack = slack_ns(patience->timeout_ns);
    int64_t age_ns = started_ns - patience->learnt_ns;
    bool holds = patience->is_confirmed ? age_ns < CONFIRMED_TIMEOUT_HOLDS_NS
                                        : successes == patience->successes && age_ns > -slack / 4 &&
                                              age_ns < UNCONFIRMED_TIMEOUT_HOLDS_NS;
    return patience->timeout_ns != 0 && holds ? started_ns + patience->timeout_ns - slack
                                              : UNLIMITED;
}
