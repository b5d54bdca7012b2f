#include "policy/retry.h"

#include <netdb.h>

int64_t retry_deadline_ns(const struct retry *retry)
{
    return capped_sum(retry->started_ns, retry->policy.deadline_ns);
}

static enum reason budget_limit(const struct retry *retry, int64_t attempts, int64_t now_ns)
{
    if (attempts >= retry->policy.attempts)
        return attempts == 1 ? REASON_RETRIES_OFF : REASON_ATTEMPTS;
    /* One lost datagram can make a lookup outlast the whole deadline. */
    bool owed_a_retry = retry->destination.kind == CALL_GETADDRINFO && attempts == 1 &&
                        retry->policy.deadline_ns > 0;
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

/* A lookup reports an errno as EAI_SYSTEM, so listing that lists them all. */
bool retry_is_listed(const struct retry *retry, int error)
{
    const struct error_set *listed = &retry->policy.on.added;
    if (error == 0)
        return false;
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
