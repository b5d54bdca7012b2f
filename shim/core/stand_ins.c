#include "shim/core/stand_ins.h"

#include "shim/core/habits.h"
#include "shim/core/hand_overs.h"
#include "shim/core/host_lists.h"
#include "shim/core/known_names.h"
#include "shim/core/listeners.h"
#include "shim/core/ready_check.h"
#include "shim/core/recent_dials.h"
#include "shim/core/serving.h"
#include "shim/core/settings.h"
#include "shim/os/clock.h"

#include <limits.h>
#include <string.h>

/* After this long a name may have moved, so its last address says nothing of it. */
#define ADDRESS_HOLDS_NS (10 * SECOND)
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

struct stand_in {
    enum reason source;
    uint64_t endpoint;
    bool has_address;
    bool may_be_probed;
    uint16_t port;
    struct address address;
};

/* Static, under the lock, because the host's thread may have a tiny stack. */
static struct {
    const struct call *call;
    uint64_t own_endpoint;
    size_t passed; /* declared stand-ins that the program has tried already */
    size_t count;
    struct stand_in each[MAX_PROBES];
} found;

static uint64_t address_key(const struct address *address, uint16_t port)
{
    return endpoint_key(address_hash(address), port);
}

static uint64_t endpoint_of(const struct destination *destination)
{
    return endpoint_key(host_hash(destination), destination->port);
}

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

/* Gathering the stand-ins that the program has yet to try. */

static void add(struct stand_in stand_in)
{
    const struct call *call = found.call;
    const struct destination *own = &call->retry.destination;
    uint64_t by_address = stand_in.has_address ? address_key(&stand_in.address, stand_in.port) : 0;
    if (stand_in.endpoint == found.own_endpoint ||
        (own->has_address && by_address == address_key(&own->address, own->port)))
        return;
    if (walk_has_passed(&call->walk, stand_in.endpoint)) {
        found.passed += stand_in.source != REASON_LEARNT_STAND_IN;
        return;
    }
    for (size_t i = 0; i < found.count; i++)
        if (found.each[i].endpoint == stand_in.endpoint)
            return;
    /* Those for which there is no room cannot be seen to fail. */
    if (found.count == MAX_PROBES)
        found.each[MAX_PROBES - 1].has_address = false;
    else
        found.each[found.count++] = stand_in;
}

static void add_address(enum reason source, const struct address *address, uint16_t port)
{
    add((struct stand_in){source, address_key(address, port), true, !address_is_link_local(address),
                          port, *address});
}

/* A name is never looked up for this: it has the address that the program last dialled, or none. */
static void add_endpoint(enum reason source, uint64_t endpoint)
{
    struct recent_dial dial;
    if (!recent_dials_find(endpoint, &dial)) {
        add((struct stand_in){.source = source, .endpoint = endpoint});
        return;
    }
    bool holds = endpoint == address_key(&dial.address, dial.port) ||
                 stopwatch_start() - dial.stopwatch < ADDRESS_HOLDS_NS;
    add((struct stand_in){source, endpoint, true, holds && !address_is_link_local(&dial.address),
                          dial.port, dial.address});
}

/* A member of a host list or a pool. */
static void add_member(enum reason source, uint64_t host, const struct address *address,
                       uint16_t port)
{
    const struct destination *own = &found.call->retry.destination;
    port = port && own->has_address ? port : own->port;
    if (!own->has_address) {
        add((struct stand_in){.source = source, .endpoint = endpoint_key(host, 0)});
    } else if (address)
        add_address(source, address, port);
    else if (walk_has_passed(&found.call->walk, endpoint_key(host, 0)))
        found.passed++;
    else
        add_endpoint(source, endpoint_key(host, port));
}

static void add_other_addresses(const struct host_lists *lists)
{
    const struct call *call = found.call;
    const struct destination *own = &call->retry.destination;
    struct other_addresses others;
    if (call->retry.policy.addresses == ADDRESSES_EACH || call->retry.match == MATCH_ADDRESS)
        return;
    known_names_other_addresses(own, &others);
    /* Programs such as curl expand localhost without a lookup that we could see. */
    bool ipv4 = address_is_ipv4(&own->address);
    struct address loopback = address_loopback(ipv4);
    if (!own->name[0] && address_equals(&own->address, &loopback) && !call->attempt_is_injected &&
        (!ipv4 || lists->mentions_localhost))
        others.each[others.count++] = address_loopback(!ipv4);
    for (size_t i = 0; i < others.count; i++)
        /* A server that is not ready listens in its other family too. */
        if (!call->attempt_was_not_ready || address_is_ipv4(&others.each[i]) == ipv4)
            add_address(REASON_NEXT_ADDRESS, &others.each[i], own->port);
    if (others.has_more)
        add((struct stand_in){.source = REASON_NEXT_ADDRESS, .endpoint = endpoint_key(0, 0)});
}

static void add_listed_hosts(const struct host_lists *lists)
{
    const struct destination *own = &found.call->retry.destination;
    const struct listed_host *end = lists->hosts + lists->count;
    uint64_t own_hash = host_hash(own);
    for (const struct listed_host *host = lists->hosts; host < end; host++) {
        bool is_own = host->has_address && own->has_address
                          ? address_equals(&host->address, &own->address)
                          : host->hash == own_hash;
        if (!is_own || (host->port && own->port && host->port != own->port))
            continue;
        for (const struct listed_host *other = lists->hosts; other < end; other++)
            if (other->list == host->list)
                add_member(REASON_HOST_LIST, other->hash,
                           other->has_address ? &other->address : NULL, other->port);
    }
}

/*
 * A glob or a block does not say who the members are. They show as the program dials them, and so
 * that it does, each gives it one error.
 */
static void add_open_pool(const struct pattern *pattern, int64_t now_ns)
{
    static struct destination member;
    const struct destination *own = &found.call->retry.destination;
    if (!own->has_address)
        return;
    struct recent_dial dial;
    for (size_t i = 0; i < RECENT_DIALS; i++) {
        if (!recent_dials_read(i, &dial) || (!pattern->port && dial.port != own->port))
            continue;
        member = (struct destination){
            .kind = CALL_CONNECT, .has_address = true, .port = dial.port, .address = dial.address};
        known_names_recall(&member, 0);
        if (dial.endpoint == endpoint_of(&member) && pattern_match(pattern, &member) != MATCH_NONE)
            add_endpoint(REASON_POOL, dial.endpoint);
    }
    if (own_site(found.call, now_ns)->sighting.handed_over_ns == 0)
        add((struct stand_in){.source = REASON_POOL, .endpoint = endpoint_key(0, 0)});
}

static void add_pool(const struct program *program, int64_t now_ns)
{
    const struct rule *pool = NULL;
    struct rule_cursor cursor = {0};
    for (const struct rule *rule; (rule = next_rule(&settings, &cursor));)
        if (!rule->is_fault && layer_sets(&rule->layer, KEY_FAILOVER) &&
            rule_match(rule, &found.call->retry.destination, program) != MATCH_NONE)
            pool = rule;
    if (!pool || pool->pattern_count == 0)
        add_open_pool(&(struct pattern){.type = PATTERN_ANY_HOST}, now_ns);
    for (size_t i = 0; pool && i < pool->pattern_count; i++) {
        const struct pattern *pattern = &pool->patterns[i];
        if (pattern->type == PATTERN_NAME && !strpbrk(pattern->glob, "*?["))
            add_member(REASON_POOL, hash_span(span_of(pattern->glob)), NULL, pattern->port);
        else if (pattern->type == PATTERN_BLOCK && pattern->prefix_bits == 128)
            add_member(REASON_POOL, address_hash(&pattern->block), &pattern->block, pattern->port);
        else if (pattern->type != PATTERN_UNIX)
            add_open_pool(pattern, now_ns);
    }
}

/* A weak link is put to the test one call at a time. */
static void add_learnt(int64_t now_ns)
{
    struct habits habits = habits_of(found.call->habits_owner, found.own_endpoint);
    bool may_test = now_ns >= own_site(found.call, now_ns)->next_test_ns;
    for (int i = 0; i < MAX_LINKS; i++)
        if (link_endpoint(habits.links[i]) && (may_test || !link_is_weak(habits.links[i])))
            add_endpoint(REASON_LEARNT_STAND_IN, link_endpoint(habits.links[i]));
}

static void begin_gathering(const struct call *call)
{
    found.call = call;
    found.own_endpoint = endpoint_of(&call->retry.destination);
    found.passed = 0;
    found.count = 0;
}

static void gather(const struct call *call, const struct program *program, int64_t now_ns)
{
    const struct host_lists *lists = host_lists_of(call->pid, !call->has_looked, now_ns);
    bool is_connect = call->retry.destination.has_address;
    begin_gathering(call);
    if (is_connect)
        add_other_addresses(lists);
    if (call->retry.policy.failover == FAILOVER_POOL)
        add_pool(program, now_ns);
    add_listed_hosts(lists);
    if (is_connect)
        add_learnt(now_ns);
}

/* Judging them. */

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
        ready_check_note_failure(&probed);
}

static void probe_those_due(int64_t now_ns)
{
    static struct listener_probe probes[MAX_PROBES];
    size_t count = 0;
    for (const struct stand_in *each = found.each; each < found.each + found.count; each++)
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

static const struct stand_in *find_taker(int64_t now_ns)
{
    probe_those_due(now_ns);
    for (const struct stand_in *each = found.each; each < found.each + found.count; each++)
        if (would_take_call(each, now_ns))
            return each;
    return NULL;
}

/*
 * Calls that pile up for one server, while the program also uses a similar one that works, may be
 * a proxy's. Only an error can show whether it would fail over, so one call gets one, once.
 */
static bool begin_trial(struct call *call, int64_t now_ns)
{
    const struct destination *own = &call->retry.destination;
    struct site *site = own_site(call, now_ns);
    if (now_ns < site->next_test_ns ||
        habits_of(call->habits_owner, found.own_endpoint).tried_against != 0)
        return false;
    site->next_test_ns = now_ns + TEST_INTERVAL_NS;

    static struct destination other;
    int64_t since = stopwatch_start() - (now_ns - call->retry.started_ns) - SECOND;
    struct recent_dial dial;
    begin_gathering(call);
    for (size_t i = 0; i < RECENT_DIALS && found.count < MAX_PROBES; i++) {
        if (!recent_dials_read(i, &dial) || dial.stopwatch < since ||
            (dial.port != own->port && !address_equals(&dial.address, &own->address)))
            continue;
        other =
            (struct destination){.has_address = true, .port = dial.port, .address = dial.address};
        known_names_recall(&other, call->name_hint);
        if (dial.endpoint == endpoint_of(&other) &&
            habits_of(call->habits_owner, dial.endpoint).tried_against != found.own_endpoint)
            add_endpoint(REASON_TRIAL, dial.endpoint);
    }
    const struct stand_in *taker = find_taker(now_ns);
    if (taker)
        habits_set_trial(call->habits_owner, found.own_endpoint, taker->endpoint);
    return taker;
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

static void take_first_look(struct call *call, const struct program *program, int64_t now_ns)
{
    struct retry *retry = &call->retry;
    if (retry->destination.has_address) {
        call->habits_owner = habits_owner(program);
        habits_fetch(call->habits_owner, endpoint_of(&retry->destination));
        forget_links_of_last_outage(call, now_ns);
    }
    gather(call, program, now_ns);
    call->has_looked = true;
    bool is_listed_lookup = !retry->destination.has_address && found.count > 0;
    if (found.passed > 0 || is_listed_lookup || call->walk.was_handed_over)
        walk_share_budget(&call->walk, retry);
    else if (call->walk.key_count > 0) {
        /* The error before this call was another connection's. */
        call->walk = (struct walk){0};
        gather(call, program, now_ns);
    }
}

enum reason stand_ins_look(struct call *call, const struct program *program, int64_t now_ns)
{
    bool is_first = !call->has_looked;
    if (is_first)
        take_first_look(call, program, now_ns);
    else
        gather(call, program, now_ns);
    call->has_stand_ins = found.count > 0;
    /* A lookup has nothing to probe, so it waits only if it is the last of its list. */
    if (!call->retry.destination.has_address)
        return found.count > 0 && (size_t)call->walk.hosts < found.count + found.passed
                   ? found.each[0].source
                   : REASON_NONE;
    const struct stand_in *taker = find_taker(now_ns);
    if (taker) {
        call->stand_in = taker->endpoint;
        own_site(call, now_ns)->next_test_ns = now_ns + TEST_INTERVAL_NS;
        return taker->source;
    }
    struct site *site = own_site(call, now_ns);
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
    recent_dials_note(destination, stopwatch);
    hand_overs_follow(destination, thread, stopwatch);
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
