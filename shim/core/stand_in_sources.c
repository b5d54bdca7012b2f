#include "shim/core/stand_in_sources.h"

#include "shim/core/habits.h"
#include "shim/core/host_lists.h"
#include "shim/core/known_names.h"
#include "shim/core/recent_dials.h"
#include "shim/core/serving.h"
#include "shim/core/settings.h"
#include "shim/os/clock.h"

#include <string.h>

/* After this long a name may have moved, so its last address says nothing of it. */
#define ADDRESS_HOLDS_NS (10 * SECOND)
#define ANY_UPSTREAM_AFTER_NS (2 * SECOND)

/* Static, under the lock, because the host's thread may have a tiny stack. */
static struct stand_in_set found;
static const struct call *call_in_hand;
static uint64_t own_endpoint;

static void add(struct stand_in stand_in)
{
    const struct call *call = call_in_hand;
    const struct destination *own = &call->retry.destination;
    uint64_t by_address = stand_in.has_address ? address_key(&stand_in.address, stand_in.port) : 0;
    if (stand_in.endpoint == own_endpoint ||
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
    const struct destination *own = &call_in_hand->retry.destination;
    port = port && own->has_address ? port : own->port;
    if (!own->has_address) {
        add((struct stand_in){.source = source, .endpoint = endpoint_key(host, 0)});
    } else if (address)
        add_address(source, address, port);
    else if (walk_has_passed(&call_in_hand->walk, endpoint_key(host, 0)))
        found.passed++;
    else
        add_endpoint(source, endpoint_key(host, port));
}

static void add_other_addresses(const struct host_lists *lists)
{
    const struct call *call = call_in_hand;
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
    const struct destination *own = &call_in_hand->retry.destination;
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

/* NULL for the second entry of a dial that has a name, the one under its address. */
static const struct destination *destination_dialled(const struct recent_dial *dial)
{
    static struct destination dialled;
    dialled = (struct destination){
        .kind = CALL_CONNECT, .has_address = true, .port = dial->port, .address = dial->address};
    known_names_recall(&dialled, call_in_hand->name_hint);
    return dial->endpoint == endpoint_of(&dialled) ? &dialled : NULL;
}

/*
 * A glob or a block does not say who the members are. They show as the program dials them, and so
 * that it does, each gives it one error.
 */
static void add_open_pool(const struct pattern *pattern, bool is_new)
{
    const struct destination *own = &call_in_hand->retry.destination;
    if (!own->has_address)
        return;
    struct recent_dial dial;
    for (size_t i = 0; i < RECENT_DIALS; i++) {
        if (!recent_dials_read(i, &dial) || (!pattern->port && dial.port != own->port))
            continue;
        const struct destination *member = destination_dialled(&dial);
        if (member && pattern_match(pattern, member) != MATCH_NONE)
            add_endpoint(REASON_POOL, dial.endpoint);
    }
    if (is_new)
        add((struct stand_in){.source = REASON_POOL, .endpoint = endpoint_key(0, 0)});
}

static void add_pool(const struct program *program, bool is_new)
{
    const struct rule *pool = NULL;
    struct rule_cursor cursor = {0};
    for (const struct rule *rule; (rule = next_rule(&settings, &cursor));)
        if (!rule->is_fault && layer_sets(&rule->layer, KEY_FAILOVER) &&
            rule_match(rule, &call_in_hand->retry.destination, program) != MATCH_NONE)
            pool = rule;
    if (!pool || pool->pattern_count == 0)
        add_open_pool(&(struct pattern){.type = PATTERN_ANY_HOST}, is_new);
    for (size_t i = 0; pool && i < pool->pattern_count; i++) {
        const struct pattern *pattern = &pool->patterns[i];
        if (pattern->type == PATTERN_NAME && !strpbrk(pattern->glob, "*?["))
            add_member(REASON_POOL, hash_span(span_of(pattern->glob)), NULL, pattern->port);
        else if (pattern->type == PATTERN_BLOCK && pattern->prefix_bits == 128)
            add_member(REASON_POOL, address_hash(&pattern->block), &pattern->block, pattern->port);
        else if (pattern->type != PATTERN_UNIX)
            add_open_pool(pattern, is_new);
    }
}

static void add_learnt(bool may_test)
{
    struct habits habits = habits_of(call_in_hand->habits_owner, own_endpoint);
    for (int i = 0; i < MAX_LINKS; i++)
        if (link_endpoint(habits.links[i]) && (may_test || !link_is_weak(habits.links[i])))
            add_endpoint(REASON_LEARNT_STAND_IN, link_endpoint(habits.links[i]));
}

static void begin_gathering(const struct call *call)
{
    call_in_hand = call;
    own_endpoint = endpoint_of(&call->retry.destination);
    found.passed = 0;
    found.count = 0;
}

const struct stand_in_set *stand_ins_gather(const struct call *call, const struct program *program,
                                            struct gathering wish, int64_t now_ns)
{
    const struct host_lists *lists = host_lists_of(call->pid, !call->has_looked, now_ns);
    bool is_connect = call->retry.destination.has_address;
    begin_gathering(call);
    if (is_connect)
        add_other_addresses(lists);
    if (call->retry.policy.failover == FAILOVER_POOL)
        add_pool(program, wish.is_new_to_pool);
    add_listed_hosts(lists);
    if (is_connect)
        add_learnt(wish.takes_weak_links);
    return &found;
}

const struct stand_in_set *stand_ins_gather_similar(const struct call *call, int64_t now_ns)
{
    const struct destination *own = &call->retry.destination;
    int64_t waited_ns = now_ns - call->retry.started_ns;
    int64_t since = stopwatch_start() - waited_ns - SECOND;
    /* A client's other ports on one host are other services; a proxy's upstreams can be anywhere.
     */
    bool is_proxy = serving_in_event_loop();
    struct recent_dial dial;
    begin_gathering(call);
    for (size_t i = 0; i < RECENT_DIALS && found.count < MAX_PROBES; i++) {
        if (!recent_dials_read(i, &dial) || dial.stopwatch < since)
            continue;
        bool is_similar =
            dial.port == own->port || (is_proxy && (address_equals(&dial.address, &own->address) ||
                                                    waited_ns >= ANY_UPSTREAM_AFTER_NS));
        if (is_similar && destination_dialled(&dial) &&
            habits_of(call->habits_owner, dial.endpoint).tried_against != own_endpoint)
            add_endpoint(REASON_TRIAL, dial.endpoint);
    }
    return &found;
}
