#include "shim/core/faults.h"

#include "shim/core/process.h"
#include "shim/core/settings.h"
#include "shim/core/shared_state.h"
#include "shim/os/clock.h"

/* A blocking receive keeps watch for a `down` that is due within this time. */
#define DOWN_HORIZON_NS MINUTE

_Atomic uint32_t faults_version;
static _Atomic unsigned readers;
static _Atomic bool libc_clock_is_true;

/* Two rules with the same text must still draw apart. */
static uint64_t key_of(const struct rules *rules, enum rule_source source, const struct rule *rule)
{
    uint64_t key = hash_mix(rule->text_hash, source);
    for (const struct rule *earlier = rules->each; earlier < rule; earlier++)
        if (earlier->text_hash == rule->text_hash)
            key = hash_mix(key, 0);
    return key | UINT64_C(1) << 63;
}

static bool seed_is_shared(void)
{
    return settings.environment.options.seed != UNLIMITED && shared_state_is_on();
}

/* Processes that share a RETRY_STATE and a RETRY_SEED get the same one. */
static uint64_t seed_of(const struct rules *rules, enum rule_source source, struct rule *rule)
{
    if (rule->draw_key == 0)
        rule->draw_key = key_of(rules, source, rule);
    return hash_mix(seed_is_shared() ? (uint64_t)settings.environment.options.seed
                                     : process_random()->seed,
                    rule->draw_key);
}

static bool picks_by_number(const struct fault_spec *spec)
{
    return spec->first != UNLIMITED || spec->every > 1;
}

/* Only a rule whose effect depends on the count is worth a trip to the state file. */
static int64_t next_ordinal(struct rule *rule)
{
    int64_t ordinal = ++rule->matched;
    if (ordinal > rule->fault.first || !shared_state_is_on() ||
        !(picks_by_number(&rule->fault) || seed_is_shared()))
        return ordinal;
    bool is_locked = lock_enter();
    int64_t shared = lock_is_mine ? shared_state_next_ordinal(rule->draw_key) : 0;
    if (is_locked)
        lock_leave();
    if (shared > rule->fault.first)
        rule->matched = shared;
    return shared > 0 ? shared : ordinal;
}

struct fault faults_draw(const struct destination *destination, const struct program *program,
                         int64_t now_ns)
{
    struct fault fault = {0};
    struct rule_cursor cursor = {0};
    if (call_kind_bit(destination->kind) & TRANSFER_CALLS)
        return fault;
    for (struct rule *rule; (rule = next_rule(&settings, &cursor));) {
        if (!rule->is_fault || rule_match(rule, destination, program) == MATCH_NONE ||
            !fault_window_is_open(&rule->fault, now_ns - process.started_ns))
            continue;
        uint64_t seed = seed_of(&settings.rules[cursor.source], cursor.source, rule);
        fault_draw(&rule->fault, destination->kind, seed, next_ordinal(rule), &fault);
    }
    return fault;
}

/*
 * A walk over the rules for sends and receives. It takes no lock, which would cost each call that
 * they cover several system calls. A reload meanwhile leaves the old rules in memory.
 */
struct walk {
    struct rules rules[RULE_SOURCE_COUNT];
    struct rule_cursor cursor;
};

static void walk_begin(struct walk *walk)
{
    readers++;
    walk->cursor = (struct rule_cursor){0};
    for (enum rule_source source = 0; source < RULE_SOURCE_COUNT; source++) {
        const struct rules *published = &settings.rules[source];
        struct rules *copy = &walk->rules[source];
        do {
            copy->each = __atomic_load_n(&published->each, __ATOMIC_SEQ_CST);
            copy->count = __atomic_load_n(&published->count, __ATOMIC_SEQ_CST);
        } while (copy->each != __atomic_load_n(&published->each, __ATOMIC_SEQ_CST));
    }
}

/* Must be called until it gives NULL. */
static struct rule *walk_next(struct walk *walk)
{
    struct rule_cursor *cursor = &walk->cursor;
    for (; cursor->source < RULE_SOURCE_COUNT; cursor->source++, cursor->passed = 0)
        while (cursor->passed < walk->rules[cursor->source].count) {
            struct rule *rule = &walk->rules[cursor->source].each[cursor->passed++];
            if (rule->is_fault && (rule->calls & TRANSFER_CALLS))
                return rule;
        }
    readers--;
    return NULL;
}

bool faults_are_being_read(void)
{
    atomic_thread_fence(memory_order_seq_cst);
    return readers > 0;
}

static int64_t libc_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

int64_t faults_now_ns(void)
{
    return libc_clock_is_true ? libc_now_ns() : clock_now_ns();
}

void faults_review(void)
{
    struct rule_cursor cursor = {0};
    bool strikes_transfers = false;
    for (struct rule *rule; (rule = next_rule(&settings, &cursor));)
        if (rule->is_fault && (rule->calls & TRANSFER_CALLS)) {
            /* This leaves nothing for a walk to set up. */
            seed_of(&settings.rules[cursor.source], cursor.source, rule);
            strikes_transfers = true;
        }
    if (strikes_transfers) {
        process_program();
        int64_t before_ns = clock_now_ns();
        int64_t libc_ns = libc_now_ns();
        libc_clock_is_true = before_ns <= libc_ns && libc_ns <= clock_now_ns();
    }
    faults_version++;
}

static int64_t next_change_ns(const struct fault_spec *spec, int64_t now_ns)
{
    return capped_sum(process.started_ns,
                      fault_window_next_change_ns(spec, now_ns - process.started_ns));
}

int64_t faults_next_outage_change_ns(int64_t now_ns)
{
    int64_t change_ns = UNLIMITED;
    struct walk walk;
    walk_begin(&walk);
    for (const struct rule *rule; (rule = walk_next(&walk));)
        if (fault_spec_has(&rule->fault, FAILURE_STALL) ||
            fault_spec_has(&rule->fault, FAILURE_DOWN))
            change_ns = smaller(change_ns, next_change_ns(&rule->fault, now_ns));
    return change_ns;
}

/*
 * A fault of single sends strikes sockets of every kind. The others would wedge a program's own
 * socket pairs, so they need a path to be named; nor does `to` mean the clients of a server.
 */
static bool covers(const struct rule *rule, const struct route *route,
                   const struct destination *peer, enum call_kind kind)
{
    struct destination end = route->local;
    end.kind = kind;
    if (end.is_accepted && rule_match(rule, &end, process_program()) != MATCH_NONE)
        return true;
    end = *peer;
    end.kind = kind;
    if (rule_match(rule, &end, process_program()) == MATCH_NONE)
        return false;
    if (kind == CALL_SEND && !fault_spec_is_lasting(&rule->fault))
        return true;
    return rule->pattern_count > 0 ? !route->is_accepted : route->local.has_address;
}

bool faults_cover(const struct route *route)
{
    bool is_covered = false;
    struct walk walk;
    walk_begin(&walk);
    for (const struct rule *rule; (rule = walk_next(&walk));)
        is_covered = is_covered || covers(rule, route, &route->peer, CALL_SEND) ||
                     covers(rule, route, &route->peer, CALL_RECV);
    return is_covered;
}

static uint32_t find_lot(const struct route *route, uint32_t tag)
{
    for (int i = 0; i < MAX_LOTS; i++) {
        uint64_t lot = route->lots[i];
        if (lot >> 32 == tag)
            return (uint32_t)lot;
    }
    return 0;
}

/* The connection's ordinal for this rule. Each opening of the window draws afresh. */
static int64_t lot_of(struct route *route, struct rule *rule, int64_t now_ns)
{
    int64_t opening = (now_ns - process.started_ns - rule->fault.after_ns) / rule->fault.period_ns;
    uint32_t tag = (uint32_t)hash_mix(rule->draw_key, (uint64_t)opening) | 1;
    uint32_t ordinal = find_lot(route, tag);
    if (ordinal != 0)
        return ordinal;
    bool is_locked = lock_enter();
    ordinal = find_lot(route, tag);
    if (ordinal == 0) {
        ordinal = (uint32_t)next_ordinal(rule);
        route->lots[route->lots_drawn++ % MAX_LOTS] = (uint64_t)tag << 32 | ordinal;
    }
    if (is_locked)
        lock_leave();
    return ordinal;
}

/* `bytes` is reached in whichever of the rule's directions gets there first. */
static bool has_reached_bytes(const struct route *route, const struct rule *rule)
{
    int64_t sent = rule->calls & call_kind_bit(CALL_SEND) ? route->sends.passed : 0;
    int64_t received = rule->calls & call_kind_bit(CALL_RECV) ? route->receives.passed : 0;
    return larger(sent, received) >= rule->fault.after_bytes;
}

/* Notes what the rule may do later, and says whether it is in force now. */
static bool is_due(const struct rule *rule, struct route *route, enum call_kind kind,
                   int64_t now_ns, struct terms *terms)
{
    const struct fault_spec *spec = &rule->fault;
    int64_t change_ns = next_change_ns(spec, now_ns);
    terms->change_ns = smaller(terms->change_ns, change_ns);
    terms->counts_bytes |= spec->after_bytes > 0;
    if (!fault_window_is_open(spec, now_ns - process.started_ns)) {
        terms->may_strike_midway |=
            change_ns - now_ns < DOWN_HORIZON_NS && fault_spec_has(spec, FAILURE_DOWN);
        return false;
    }
    if (!has_reached_bytes(route, rule)) {
        terms->bytes_left =
            smaller(terms->bytes_left, spec->after_bytes - route_flow(route, kind)->passed);
        return false;
    }
    /* Another thread's send would make an answer of whatever comes next. */
    terms->may_strike_midway |= spec->latency.high_ns > 0 && spec->chance > 0 &&
                                rule->matched < spec->first && !route_awaits_answer(route);
    return true;
}

static int64_t ordinal_of(struct rule *rule, struct route *route, enum call_kind kind,
                          int64_t now_ns)
{
    if (fault_spec_is_lasting(&rule->fault))
        return lot_of(route, rule, now_ns);
    /* One trip to the state file sets this connection's draws apart from all others. */
    if (seed_is_shared() && !picks_by_number(&rule->fault))
        return (lot_of(route, rule, now_ns) & INT32_MAX) << 32 | ++route_flow(route, kind)->draws;
    return next_ordinal(rule);
}

static void terms_add(struct terms *terms, struct draw *draw, const struct fault_spec *spec,
                      const struct fault *fault, bool wants_latency)
{
    struct fault *sum = fault_spec_is_lasting(spec) ? &terms->fault : &draw->fault;
    sum->failure = fault->failure;
    sum->fraction = fault->fraction;
    if (wants_latency)
        draw->fault.latency_ns = capped_sum(draw->fault.latency_ns, fault->latency_ns);
    if (spec->bandwidth > 0 && (terms->bandwidth == 0 || spec->bandwidth < terms->bandwidth))
        terms->bandwidth = spec->bandwidth;
}

struct terms faults_judge(struct route *route, const struct destination *peer, enum call_kind kind,
                          struct draw *draw, int64_t now_ns)
{
    struct terms terms = {.bytes_left = UNLIMITED, .change_ns = UNLIMITED};
    const bool wants_failure = !draw->has_failure;
    const bool wants_latency =
        !draw->has_latency && (kind == CALL_SEND || route_awaits_answer(route));
    struct walk walk;
    walk_begin(&walk);
    for (struct rule *rule; (rule = walk_next(&walk));) {
        const struct fault_spec *spec = &rule->fault;
        bool is_lasting = fault_spec_is_lasting(spec);
        bool draws = is_lasting || (spec->failures.count > 0 ? wants_failure : wants_latency);
        if (!covers(rule, route, peer, kind) || !is_due(rule, route, kind, now_ns, &terms) ||
            !draws)
            continue;
        uint64_t seed = seed_of(&walk.rules[walk.cursor.source], walk.cursor.source, rule);
        struct fault fault = is_lasting ? terms.fault : draw->fault;
        fault.latency_ns = 0;
        if (fault_draw(spec, kind, seed, ordinal_of(rule, route, kind, now_ns), &fault))
            terms_add(&terms, draw, spec, &fault, wants_latency);
        draw->has_latency |= wants_latency && spec->latency.high_ns > 0;
        draw->has_failure |= !is_lasting && spec->failures.count > 0;
    }
    return terms;
}
