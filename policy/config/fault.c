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
    return failure == FAILURE_HANG    ? "hang"
           : failure == FAILURE_SHORT ? "short"
           : failure == FAILURE_RESET ? "reset"
                                      : error_name(failure);
}

static bool parse_failure(struct span name, int *failure)
{
    for (*failure = FAILURE_HANG; *failure <= FAILURE_RESET; ++*failure)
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

static enum call_kind natural_call(int failure)
{
    static const int of_send[] = {FAILURE_SHORT, FAILURE_RESET, ENOBUFS, ENOMEM, 0};
    return failure < 0                        ? CALL_GETADDRINFO
           : error_is_among(failure, of_send) ? CALL_SEND
                                              : CALL_CONNECT;
}

/* Any call can fail with any errno: a lookup does so as EAI_SYSTEM. */
static bool can_strike(int failure, enum call_kind kind)
{
    return natural_call(failure) == kind || (failure > 0 && failure < FAILURE_HANG);
}

unsigned fault_spec_natural_calls(const struct fault_spec *spec)
{
    unsigned calls = spec->failures.count == 0 ? call_kind_bit(CALL_CONNECT) : 0;
    for (int i = 0; i < spec->failures.count; i++)
        calls |= call_kind_bit(natural_call(spec->failures.each[i]));
    return calls;
}

static bool can_strike_any(int failure, unsigned calls)
{
    for (enum call_kind kind = 0; kind < CALL_KIND_COUNT; kind++)
        if ((calls & call_kind_bit(kind)) && can_strike(failure, kind))
            return true;
    return false;
}

const char *fault_spec_flaw(const struct fault_spec *spec, unsigned calls)
{
    if (spec->failures.count == 0 && spec->latency.high_ns == 0)
        return "a fault rule needs fail= or latency=";
    if (spec->period_ns != UNLIMITED && spec->for_ns >= spec->period_ns)
        return "period= needs a shorter for=, or the window never closes";
    for (int i = 0; i < spec->failures.count; i++)
        if (!can_strike_any(spec->failures.each[i], calls))
            return "fail= does not suit call=: EAI_* is for getaddrinfo, hang for connect, "
                   "short and reset for send";
    return NULL;
}

bool fault_window_is_open(const struct fault_spec *spec, int64_t process_age_ns)
{
    return process_age_ns >= spec->after_ns &&
           (process_age_ns - spec->after_ns) % spec->period_ns < spec->for_ns;
}

/* Without `call`, a list that mixes kinds gives each call only the failures natural to it. */
static int pick_failure(const struct fault_spec *spec, enum call_kind kind, struct random *random)
{
    struct failures pool = {0};
    for (int i = 0; i < spec->failures.count; i++) {
        int failure = spec->failures.each[i];
        enum call_kind natural = natural_call(failure);
        if (natural == kind || (spec->calls_are_named && can_strike(failure, kind)))
            pool.each[pool.count++] = failure;
    }
    return pool.count > 0 ? pool.each[random_between(random, 0, pool.count - 1)] : 0;
}

void fault_draw(const struct fault_spec *spec, enum call_kind kind, uint64_t seed, int64_t ordinal,
                struct fault *fault)
{
    struct random random = {.seed = hash_mix(seed, (uint64_t)ordinal)};
    if (ordinal > spec->first || ordinal % spec->every != 0 ||
        random_between(&random, 1, MILLIONTHS) > spec->chance)
        return;
    int64_t latency_ns = random_between(&random, spec->latency.low_ns, spec->latency.high_ns);
    fault->latency_ns = capped_sum(fault->latency_ns, latency_ns);
    if (fault->failure == 0) {
        fault->failure = pick_failure(spec, kind, &random);
        fault->fraction = random_between(&random, 0, MILLIONTHS - 1);
    }
}
