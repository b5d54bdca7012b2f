#include "policy/retry.h"

#include <errno.h>
#include <netdb.h>

static int64_t draw(struct random *random, int64_t low, int64_t high)
{
    return random ? random_between(random, low, high) : high;
}

/* Only the growth is rounded, so that a wait never shrinks. */
static int64_t grown_ns(int64_t wait_ns, const struct policy *policy)
{
    double growth = (double)wait_ns * (double)(policy->multiplier - MILLIONTHS) / MILLIONTHS;
    bool has_room = growth < (double)(policy->max_delay_ns - wait_ns);
    return has_room ? wait_ns + (int64_t)growth : policy->max_delay_ns;
}

static int64_t nominal_ns(const struct backoff *backoff, const struct policy *policy,
                          struct random *random)
{
    const struct delays *delay = &policy->delay;
    if (delay->count > 1 || policy->backoff == BACKOFF_FIXED)
        return delay->each_ns[smaller(backoff->waits, delay->count - 1)];
    int64_t first_ns = smaller(delay->each_ns[0], policy->max_delay_ns);
    if (policy->backoff == BACKOFF_RANDOM)
        return draw(random, first_ns, policy->max_delay_ns);
    if (policy->backoff == BACKOFF_LINEAR)
        return smaller(capped_product(first_ns, backoff->waits + 1), policy->max_delay_ns);
    return backoff->waits == 0 ? first_ns : grown_ns(backoff->nominal_ns, policy);
}

/* Between the base delay and three times the last wait. */
static int64_t decorrelated_ns(const struct backoff *backoff, const struct policy *policy,
                               struct random *random)
{
    bool is_given = policy->delay.count > 1 || policy->backoff == BACKOFF_FIXED;
    int64_t low_ns =
        is_given ? backoff->nominal_ns : smaller(policy->delay.each_ns[0], policy->max_delay_ns);
    int64_t high_ns = capped_product(larger(backoff->previous_ns, low_ns), 3);
    return draw(random, low_ns, larger(low_ns, smaller(high_ns, policy->max_delay_ns)));
}

int64_t backoff_next_ns(struct backoff *backoff, const struct policy *policy, struct random *random)
{
    int64_t wait_ns = backoff->nominal_ns = nominal_ns(backoff, policy, random);
    if (policy->jitter == JITTER_EQUAL)
        wait_ns = draw(random, wait_ns / 2, wait_ns);
    else if (policy->jitter == JITTER_FULL)
        wait_ns = draw(random, 0, wait_ns);
    else if (policy->jitter == JITTER_DECORRELATED)
        wait_ns = decorrelated_ns(backoff, policy, random);
    backoff->waits++;
    backoff->previous_ns = wait_ns;
    return wait_ns;
}

bool is_never_retried(enum call_kind kind, const struct circumstances *circumstances, int error)
{
    static const int not_failures[] = {EINTR, EINPROGRESS, EALREADY, EISCONN, 0};
    /* The server accepted, and may have acted on, a connection that ends with one of these. */
    static const int after_accept[] = {ECONNRESET, EPIPE, 0};
    /* A stream reports its death once; the next send would raise SIGPIPE instead. */
    static const int dead_stream[] = {ETIMEDOUT,
                                      ENOTCONN,
                                      ECONNREFUSED,
                                      ECONNABORTED,
                                      EHOSTUNREACH,
                                      ENETUNREACH,
                                      EHOSTDOWN,
                                      ENETDOWN,
                                      ENETRESET,
                                      ENONET,
                                      0};
    if (error_is_among(error, not_failures) || error_is_among(error, after_accept))
        return true;
    return kind == CALL_SEND && (error == EAGAIN || circumstances->is_unrepeatable ||
                                 (circumstances->is_stream && error_is_among(error, dead_stream)));
}

enum reason destination_exemption(const struct destination *destination,
                                  const struct circumstances *circumstances, enum match match)
{
    if (destination->is_unix && destination->kind == CALL_CONNECT && match < MATCH_NAMED)
        return REASON_UNNAMED_PATH;
    /* telnet, OpenLDAP and Erlang look it up as they start, and carry on without an answer. */
    if (circumstances->is_own_name && match < MATCH_NAMED)
        return REASON_OWN_NAME;
    /* Until it fails, a proxy goes on sending its clients to the dead server. */
    if (circumstances->is_health_check && match < MATCH_NAMED)
        return REASON_HEALTH_CHECK;
    if (match < MATCH_NAMED && destination->has_address &&
        address_is_link_local(&destination->address))
        return REASON_LINK_LOCAL;
    return REASON_NONE;
}

bool means_no_ipv6(const struct destination *destination, enum match match, int error)
{
    return match < MATCH_NAMED && destination->has_address &&
           !address_is_ipv4(&destination->address) &&
           (error == ENETUNREACH || error == EADDRNOTAVAIL);
}

int64_t retry_deadline_ns(const struct retry *retry)
{
    return capped_sum(retry->started_ns, retry->policy.deadline_ns);
}

void retry_limit(struct retry *retry, int64_t limit_ns)
{
    if (limit_ns < retry_deadline_ns(retry))
        retry->policy.deadline_ns = larger(limit_ns - retry->started_ns, 0);
}

static enum reason budget_limit(const struct retry *retry, int64_t attempts, int64_t now_ns)
{
    if (attempts >= retry->policy.attempts)
        return attempts == 1 ? REASON_RETRIES_OFF : REASON_ATTEMPTS;
    /* One lost datagram can make a lookup straddle the deadline, and miss the resolver's return. */
    bool owed_a_retry = retry->destination.kind == CALL_GETADDRINFO &&
                        larger(retry->due_ns, retry->started_ns) < retry_deadline_ns(retry);
    return now_ns >= retry_deadline_ns(retry) && !owed_a_retry ? REASON_DEADLINE : REASON_NONE;
}

/* What forbids another attempt, whatever a reviewer says. */
static enum reason binding_limit(const struct retry *retry, int64_t now_ns)
{
    if (is_never_retried(retry->destination.kind, &retry->circumstances, retry->error))
        return REASON_UNSAFE;
    if (retry->exemption != REASON_NONE)
        return retry->exemption;
    if (means_no_ipv6(&retry->destination, retry->match, retry->error))
        return REASON_NO_IPV6;
    return budget_limit(retry, retry->attempts, now_ns);
}

bool retry_is_listed(const struct retry *retry, int error)
{
    const struct error_set *listed = &retry->policy.on.added;
    if (error == 0)
        return false;
    /* Resolvers disagree on whether a name that is not up yet is missing or has no address. */
    if (error == EAI_NODATA && error_set_has(listed, EAI_NONAME))
        return true;
    /* A lookup reports an errno as EAI_SYSTEM, so listing that lists them all. */
    return error_set_has(listed, error) || (retry->destination.kind == CALL_GETADDRINFO &&
                                            error > 0 && error_set_has(listed, EAI_SYSTEM));
}

static enum verdict first_opinion(const struct retry *retry, int64_t now_ns)
{
    if (retry->error == 0)
        return VERDICT_ACCEPT;
    return retry_is_listed(retry, retry->error) && binding_limit(retry, now_ns) == REASON_NONE
               ? VERDICT_RETRY
               : VERDICT_GIVE_UP;
}

static enum reason reason_to_stop(const struct retry *retry, enum verdict wanted, int64_t now_ns)
{
    enum reason limit = binding_limit(retry, now_ns);
    if (wanted == VERDICT_RETRY || limit == REASON_UNSAFE)
        return limit;
    if (!retry_is_listed(retry, retry->error))
        return REASON_NOT_LISTED;
    return limit != REASON_NONE ? limit : REASON_HOOK;
}

enum verdict retry_step(struct retry *retry, int error, int64_t now_ns, struct random *random,
                        const struct reviewer *reviewer)
{
    retry->attempts++;
    retry->error = error;
    enum verdict wanted = first_opinion(retry, now_ns);
    if (reviewer)
        wanted = reviewer->review(reviewer->context, retry, wanted);
    if (retry->error == 0)
        return VERDICT_ACCEPT;
    retry->reason = reason_to_stop(retry, wanted, now_ns);
    if (retry->reason != REASON_NONE)
        return VERDICT_GIVE_UP;
    int64_t wait_ns = backoff_next_ns(&retry->backoff, &retry->policy, random);
    retry->due_ns = smaller(capped_sum(now_ns, wait_ns), larger(now_ns, retry_deadline_ns(retry)));
    return VERDICT_RETRY;
}

bool retry_is_on_last_attempt(const struct retry *retry, int64_t now_ns)
{
    return retry->exemption != REASON_NONE ||
           budget_limit(retry, retry->attempts + 1, now_ns) != REASON_NONE;
}

bool retry_is_used_up(const struct retry *retry)
{
    return retry->reason == REASON_ATTEMPTS || retry->reason == REASON_DEADLINE;
}
