#include "shim/core/stand_ins.h"

#include "shim/core/habits.h"
#include "shim/core/hand_overs.h"
#include "shim/core/history.h"
#include "shim/core/own_timeouts.h"
#include "shim/core/recent_dials.h"
#include "shim/core/serving.h"
#include "shim/core/stand_in_sources.h"
#include "shim/os/clock.h"

#include <limits.h>

#define WAITER_HOLDS_NS (750 * MILLISECOND)
#define TEST_INTERVAL_NS (20 * MILLISECOND)

enum {
    SITE_SETS = 128,
    SITE_WAYS = 4
};

/* An address and port that has failed or been probed. */
static struct site {
    uint64_t key;
    int64_t used_ns;
    struct sighting sighting;
    const struct call *waiter; /* the last that looked; only ever compared */
    int64_t waiter_seen_ns;
    int64_t next_test_ns; /* of whether the program fails over */
    uint64_t successes;   /* that the destination had had by its last failure */
} sites[SITE_SETS][SITE_WAYS];

static struct site *site_at(const struct address *address, uint16_t port, int64_t now_ns)
{
    uint64_t key = address_key(address, port);
    struct site *set = sites[(key >> 32) % SITE_SETS];
    struct site *site = set;
    for (int way = 1; way < SITE_WAYS && site->key != key; way++)
        if (set[way].key == key || set[way].used_ns < site->used_ns)
            site = &set[way];
    if (site->key != key)
        *site = (struct site){.key = key};
    site->used_ns = now_ns;
    return site;
}

static struct site *own_site(const struct call *call, int64_t now_ns)
{
    return site_at(&call->retry.destination.address, call->retry.destination.port, now_ns);
}

static bool has_waiter(const struct site *site, int64_t now_ns)
{
    return site->waiter && now_ns - site->waiter_seen_ns < WAITER_HOLDS_NS;
}

static const struct stand_in_set *gather(const struct call *call, const struct program *program,
                                         int64_t now_ns)
{
    struct gathering wish = {0};
    if (call->retry.destination.has_address) {
        const struct site *site = own_site(call, now_ns);
        wish.is_new_to_pool = site->sighting.handed_over_ns == 0;
        /* A weak link is put to the test one call at a time. */
        wish.takes_weak_links = now_ns >= site->next_test_ns;
    }
    return stand_ins_gather(call, program, wish, now_ns);
}

/* A call that waits there knows better than a probe, which takes any listener for ready. */
static bool needs_probe(const struct stand_in *stand_in, int64_t now_ns)
{
    if (!stand_in->may_be_probed)
        return false;
    const struct site *site = site_at(&stand_in->address, stand_in->port, now_ns);
    return now_ns >= site->sighting.next_probe_ns &&
           !(has_waiter(site, now_ns) && sighting_is_failing(&site->sighting, now_ns));
}

static void note_probe(const struct listener_probe *probe, int64_t now_ns)
{
    static struct destination probed = {.kind = CALL_CONNECT, .has_address = true};
    sighting_note(&site_at(&probe->address, probe->port, now_ns)->sighting, probe->answer,
                  address_is_loopback(&probe->address), now_ns);
    /* Once it listens it may not be ready yet, as after a failure of its own. */
    probed.address = probe->address;
    probed.port = probe->port;
    if (probe->answer == PROBE_REFUSED)
        history_note_failure(&probed);
}

static void probe_those_due(const struct stand_in_set *found, int64_t now_ns)
{
    static struct listener_probe probes[MAX_PROBES];
    size_t count = 0;
    for (const struct stand_in *each = found->each; each < found->each + found->count; each++)
        if (needs_probe(each, now_ns))
            probes[count++] = (struct listener_probe){each->address, each->port, PROBE_SILENT};
    if (count > 0)
        listeners_probe(probes, count);
    for (size_t i = 0; i < count; i++)
        note_probe(&probes[i], now_ns);
}

static bool would_take_call(const struct stand_in *stand_in, int64_t now_ns)
{
    if (!stand_in->has_address)
        return true;
    const struct site *site = site_at(&stand_in->address, stand_in->port, now_ns);
    struct recent_dial dial;
    bool is_shunned = serving_in_event_loop() && recent_dials_find(site->key, &dial) &&
                      sighting_is_shunned(&site->sighting, dial.stopwatch, stopwatch_start());
    return !is_shunned && !sighting_is_failing(&site->sighting, now_ns);
}

static const struct stand_in *find_taker(const struct stand_in_set *found, int64_t now_ns)
{
    probe_those_due(found, now_ns);
    for (const struct stand_in *each = found->each; each < found->each + found->count; each++)
        if (would_take_call(each, now_ns))
            return each;
    return NULL;
}

/*
 * Calls that pile up for one server, while the program also uses a similar one that works, may be
 * a proxy's. So may those of a server whose clients have begun to give up: it may have a backup
 * that it never dials. Only an error can show whether it would fail over, so one call gets one,
 * once.
 */
static bool begin_trial(struct call *call, int64_t now_ns)
{
    uint64_t endpoint = endpoint_of(&call->retry.destination);
    struct site *site = own_site(call, now_ns);
    /* The supervisor cannot tell what follows from an error, since goroutines share threads. */
    if (call->pid != 0 || now_ns < site->next_test_ns ||
        habits_of(call->habits_owner, endpoint).tried_against != 0)
        return false;
    site->next_test_ns = now_ns + TEST_INTERVAL_NS;

    const struct stand_in *taker = find_taker(stand_ins_gather_similar(call, now_ns), now_ns);
    bool is_worth_it = taker || (serving_in_event_loop() && own_timeouts_have_struck(call));
    if (is_worth_it)
        habits_set_trial(call->habits_owner, endpoint, taker ? taker->endpoint : endpoint);
    return is_worth_it;
}

/*
 * What a client dials on another port after an error may be only its next job. That is not held
 * against a destination beyond the outage in which it was seen.
 */
static void forget_links_of_last_outage(const struct call *call, int64_t now_ns)
{
    struct site *site = own_site(call, now_ns);
    bool has_recovered = site->successes != call->earlier_successes;
    site->successes = call->earlier_successes;
    if (!has_recovered || serving_in_event_loop())
        return;
    uint64_t endpoint = endpoint_of(&call->retry.destination);
    struct habits habits = habits_of(call->habits_owner, endpoint);
    struct recent_dial dial;
    for (int i = 0; i < MAX_LINKS; i++)
        if (recent_dials_find(link_endpoint(habits.links[i]), &dial) &&
            dial.port != call->retry.destination.port)
            habits_adjust_link(call->habits_owner, endpoint, dial.endpoint, INT_MIN);
}

static const struct stand_in_set *take_first_look(struct call *call, const struct program *program,
                                                  int64_t now_ns)
{
    struct retry *retry = &call->retry;
    if (retry->destination.has_address) {
        call->habits_owner = habits_owner(program);
        habits_fetch(call->habits_owner, endpoint_of(&retry->destination));
        forget_links_of_last_outage(call, now_ns);
    }
    const struct stand_in_set *found = gather(call, program, now_ns);
    call->has_looked = true;
    bool is_listed_lookup = !retry->destination.has_address && found->count > 0;
    if (found->passed > 0 || is_listed_lookup || call->walk.was_handed_over)
        walk_share_budget(&call->walk, retry);
    else if (call->walk.key_count > 0) {
        /* The error before this call was another connection's. */
        call->walk = (struct walk){0};
        found = gather(call, program, now_ns);
    }
    return found;
}

enum reason stand_ins_look(struct call *call, const struct program *program, int64_t now_ns)
{
    bool is_first = !call->has_looked;
    const struct stand_in_set *found =
        is_first ? take_first_look(call, program, now_ns) : gather(call, program, now_ns);
    call->has_stand_ins = found->count > 0;
    /* A lookup has nothing to probe, so it waits only if it is the last of its list. */
    if (!call->retry.destination.has_address)
        return found->count > 0 && (size_t)call->walk.hosts < found->count + found->passed
                   ? found->each[0].source
                   : REASON_NONE;
    const struct stand_in *taker = find_taker(found, now_ns);
    struct site *site = own_site(call, now_ns);
    if (taker) {
        call->stand_in = taker->endpoint;
        site->next_test_ns = now_ns + TEST_INTERVAL_NS;
        return taker->source;
    }
    bool has_company = has_waiter(site, now_ns) && site->waiter != call;
    site->waiter = call;
    site->waiter_seen_ns = now_ns;
    return !is_first && has_company && begin_trial(call, now_ns) ? REASON_TRIAL : REASON_NONE;
}

/* What the calls themselves show. */

bool stand_ins_concern(const struct call *call)
{
    const struct destination *destination = &call->retry.destination;
    return destination->kind != CALL_SEND && !destination->is_unix &&
           call->retry.policy.failover != FAILOVER_OFF && call->retry.policy.attempts > 1;
}

void stand_ins_note_connect(const struct destination *destination, uintptr_t thread,
                            int64_t stopwatch)
{
    hand_overs_follow(destination, thread, stopwatch);
    recent_dials_note(destination, stopwatch);
}

void stand_ins_note_attempt(const struct call *call, bool has_failed, int64_t now_ns)
{
    const struct destination *own = &call->retry.destination;
    if (!own->has_address)
        return;
    sighting_note(&own_site(call, now_ns)->sighting, has_failed ? PROBE_REFUSED : PROBE_LISTENS,
                  address_is_loopback(&own->address), now_ns);
    /* A trial that has cost the program no error is still to be made. */
    if (call->leaves_for == REASON_TRIAL && call->retry.exemption != REASON_TRIAL)
        habits_set_trial(call->habits_owner, endpoint_of(own), 0);
}

void stand_ins_note_end(struct call *call, int64_t now_ns)
{
    const struct retry *retry = &call->retry;
    if (retry->destination.has_address) {
        uint64_t endpoint = endpoint_of(&retry->destination);
        struct site *site = own_site(call, now_ns);
        if (site->waiter == call)
            site->waiter = NULL;
        if (reason_is_stand_in(retry->reason))
            site->sighting.handed_over_ns = stopwatch_start();
        if (retry->reason == REASON_LEARNT_STAND_IN)
            habits_adjust_link(call->habits_owner, endpoint, call->stand_in, -1);
    }
    if (retry->error == 0)
        return;
    /* What is declared needs no learning, and neither does a failover that is quick anyway. */
    bool may_teach = reason_is_stand_in(retry->reason)
                         ? retry->reason == REASON_TRIAL || retry->reason == REASON_LEARNT_STAND_IN
                         : now_ns - retry->started_ns >= SHORTEST_TIMEOUT_NS;
    hand_overs_note(call, may_teach && retry->destination.has_address, now_ns);
}
