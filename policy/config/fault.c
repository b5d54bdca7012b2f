#include "policy/config/fault.h"

#include "policy/base/error.h"

#include <errno.h>

void fault_spec_init(struct fault_spec *spec)
{
    *spec = (struct fault_spec){
        .chance = MILLIONTHS,
        .first = UNLIMITED,
        .every = 1,
        .for_ns = UNLIMITED,
        .period_ns = UNLIMITED,
    };
}

const char *failure_name(int failure)
{
    static const char names[][6] = {"hang", "short", "reset", "eof", "stall", "down"};
    return failure >= FAILURE_HANG ? names[failure - FAILURE_HANG] : error_name(failure);
}

static bool parse_failure(struct span name, int *failure)
{
    for (*failure = FAILURE_HANG; *failure <= FAILURE_LAST; ++*failure)
        if (span_is(name, failure_name(*failure)))
            return true;
    return error_parse(name, failure);
}

bool failures_parse(struct span text, struct failures *failures)
{
    *failures = (struct failures){0};
    for (struct span name; span_next(&text, ',', &name);)
        if (failures->count == MAX_FAILURES ||
            !parse_failure(name, &failures->each[failures->count++]))
            return false;
    return true;
}

void failures_format(struct text *text, const struct failures *failures)
{
    for (int i = 0; i < failures->count; i++)
        text_printf(text, "%s%s", i > 0 ? "," : "", failure_name(failures->each[i]));
}

enum {
    CONNECTS = 1 << CALL_CONNECT,
    LOOKUPS = 1 << CALL_GETADDRINFO,
    SENDS = 1 << CALL_SEND,
    RECEIVES = 1 << CALL_RECV
};

static unsigned possible_calls(int failure)
{
    switch (failure) {
    case FAILURE_HANG:
        return CONNECTS;
    case FAILURE_EOF:
        return RECEIVES;
    case FAILURE_SHORT:
    case FAILURE_RESET:
    case FAILURE_STALL:
        return TRANSFER_CALLS;
    case FAILURE_DOWN:
        return CONNECTS | TRANSFER_CALLS;
    default:
        /* Any call can fail with any errno: a lookup does so as EAI_SYSTEM. */
        return failure < 0 ? LOOKUPS : CONNECTS | LOOKUPS | TRANSFER_CALLS;
    }
}

static bool is_about_bytes(const struct fault_spec *spec)
{
    return spec->bandwidth > 0 || spec->after_bytes > 0;
}

static unsigned natural_calls(const struct fault_spec *spec, int failure)
{
    static const int of_send[] = {FAILURE_SHORT, FAILURE_RESET, ENOBUFS, ENOMEM, 0};
    if (is_about_bytes(spec))
        return possible_calls(failure) & TRANSFER_CALLS;
    if (error_is_among(failure, of_send))
        return SENDS;
    return failure > 0 && failure < FAILURE_HANG ? CONNECTS : possible_calls(failure);
}

unsigned fault_spec_natural_calls(const struct fault_spec *spec)
{
    unsigned calls = spec->bandwidth > 0 ? TRANSFER_CALLS : 0;
    if (spec->failures.count == 0)
        return is_about_bytes(spec) ? TRANSFER_CALLS : CONNECTS;
    for (int i = 0; i < spec->failures.count; i++)
        calls |= natural_calls(spec, spec->failures.each[i]);
    return calls;
}

const char *fault_spec_flaw(const struct fault_spec *spec, unsigned calls)
{
    if (spec->failures.count == 0 && spec->latency.high_ns == 0 && spec->bandwidth == 0)
        return "a fault rule needs fail=, latency= or bandwidth=";
    if (spec->period_ns != UNLIMITED && spec->for_ns >= spec->period_ns)
        return "period= needs a shorter for=, or the window never closes";
    if (is_about_bytes(spec) && (calls == 0 || (calls & ~TRANSFER_CALLS)))
        return "bandwidth= and bytes= are for send and recv, not for a connect or a lookup";
    for (int i = 0; i < spec->failures.count; i++)
        if (!(possible_calls(spec->failures.each[i]) & calls))
            return "fail= does not suit call=: EAI_* is for getaddrinfo, hang for connect, "
                   "eof for recv, and short, reset and stall for send or recv";
    return NULL;
}

bool fault_spec_has(const struct fault_spec *spec, int failure)
{
    for (int i = 0; i < spec->failures.count; i++)
        if (spec->failures.each[i] == failure)
            return true;
    return false;
}

bool fault_spec_is_lasting(const struct fault_spec *spec)
{
    return is_about_bytes(spec) || fault_spec_has(spec, FAILURE_STALL) ||
           fault_spec_has(spec, FAILURE_DOWN);
}

bool fault_window_is_open(const struct fault_spec *spec, int64_t process_age_ns)
{
    return process_age_ns >= spec->after_ns &&
           (process_age_ns - spec->after_ns) % spec->period_ns < spec->for_ns;
}

int64_t fault_window_next_change_ns(const struct fault_spec *spec, int64_t process_age_ns)
{
    if (process_age_ns < spec->after_ns)
        return spec->after_ns;
    int64_t elapsed_ns = (process_age_ns - spec->after_ns) % spec->period_ns;
    return capped_sum(process_age_ns - elapsed_ns,
                      elapsed_ns < spec->for_ns ? spec->for_ns : spec->period_ns);
}

/* Without `call`, a list that mixes kinds gives each call only the failures natural to it. */
static int pick_failure(const struct fault_spec *spec, enum call_kind kind, struct random *random)
{
    struct failures pool = {0};
    for (int i = 0; i < spec->failures.count; i++) {
        int failure = spec->failures.each[i];
        unsigned calls =
            spec->calls_are_named ? possible_calls(failure) : natural_calls(spec, failure);
        if (calls & call_kind_bit(kind))
            pool.each[pool.count++] = failure;
    }
    int failure = pool.count > 0 ? pool.each[random_between(random, 0, pool.count - 1)] : 0;
    return failure == FAILURE_DOWN && kind == CALL_CONNECT ? ECONNREFUSED : failure;
}

bool fault_draw(const struct fault_spec *spec, enum call_kind kind, uint64_t seed, int64_t ordinal,
                struct fault *fault)
{
    struct random random = {.seed = hash_mix(seed, (uint64_t)ordinal)};
    if (ordinal > spec->first || ordinal % spec->every != 0 ||
        random_between(&random, 1, MILLIONTHS) > spec->chance)
        return false;
    int64_t latency_ns = random_between(&random, spec->latency.low_ns, spec->latency.high_ns);
    /* A slow link's latency is for the round trip, which must not pay it in each direction. */
    if (kind != CALL_SEND || spec->calls_are_named || !is_about_bytes(spec))
        fault->latency_ns = capped_sum(fault->latency_ns, latency_ns);
    if (fault->failure == 0) {
        fault->failure = pick_failure(spec, kind, &random);
        fault->fraction = random_between(&random, 0, MILLIONTHS - 1);
    }
    return true;
}
