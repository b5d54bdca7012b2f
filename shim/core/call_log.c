#include "shim/core/call_log.h"

#include "shim/core/log.h"

#include <inttypes.h>

#define LONG_WAIT_NS SECOND

/* A short piece of a message, returned by value so that it can be a printf argument. */
struct phrase {
    char string[80];
};

static struct phrase duration(int64_t duration_ns)
{
    struct phrase phrase;
    struct text text = text_in(phrase.string, sizeof phrase.string);
    duration_format_rounded(&text, duration_ns);
    return phrase;
}

static struct phrase failure(const struct call *call)
{
    struct phrase phrase;
    struct text text = text_in(phrase.string, sizeof phrase.string);
    const char *error = call->retry.error ? error_name(call->retry.error) : "no answer";
    text_add(&text, call->attempt_was_not_ready ? "the server is not ready" : error);
    text_add(&text, call->attempt_is_injected ? " (injected)" : "");
    return phrase;
}

static struct phrase effort(const struct call *call, int64_t now_ns)
{
    struct phrase phrase;
    struct text text = text_in(phrase.string, sizeof phrase.string);
    int64_t attempts = larger(call->retry.attempts, 1);
    text_printf(&text, "%" PRId64 " attempt%s in %s", attempts, attempts == 1 ? "" : "s",
                duration(now_ns - call->retry.started_ns).string);
    return phrase;
}

static struct phrase budget(const struct policy *policy)
{
    struct phrase phrase;
    struct text text = text_in(phrase.string, sizeof phrase.string);
    bool has_deadline = policy->deadline_ns != UNLIMITED;
    if (has_deadline)
        text_printf(&text, "for up to %s", duration(policy->deadline_ns).string);
    if (policy->attempts != UNLIMITED)
        text_printf(&text, "%s %" PRId64 " attempts", has_deadline ? " or" : "for up to",
                    policy->attempts);
    text_add(&text, text.length > 0 ? " in all" : "without limit");
    return phrase;
}

#define SUBJECT(call, now_ns) \
    (&(struct log_subject){&(call)->retry, now_ns, (call)->attempt_is_injected})

void call_log_fault(const struct call *call, const struct fault *fault, int64_t now_ns)
{
    if (log_wants(LOG_LEVEL_INFO))
        log_call(LOG_LEVEL_INFO, "inject", &(struct log_subject){&call->retry, now_ns, true},
                 "injected %s%s%s%s", fault->latency_ns ? "a latency of " : "",
                 fault->latency_ns ? duration(fault->latency_ns).string : "",
                 fault->latency_ns && fault->failure ? " and " : "", failure_name(fault->failure));
}

void call_log_long_wait(struct call *call, int64_t now_ns)
{
    const struct retry *retry = &call->retry;
    if (call->has_warned || retry->due_ns - retry->started_ns < LONG_WAIT_NS)
        return;
    call->has_warned = true;
    log_call(LOG_LEVEL_WARN, "waiting", SUBJECT(call, now_ns), "%s; retrying %s",
             failure(call).string, budget(&retry->policy).string);
}

void call_log_retry(struct call *call, int64_t now_ns)
{
    if (log_wants(LOG_LEVEL_INFO))
        log_call(LOG_LEVEL_INFO, "retry", SUBJECT(call, now_ns),
                 "attempt %" PRId64 " failed with %s; next in %s", call->retry.attempts,
                 failure(call).string, duration(call->retry.due_ns - now_ns).string);
    call_log_long_wait(call, now_ns);
}

static void log_failure(const struct call *call, int64_t now_ns)
{
    const char *reason = reason_text(call->retry.reason);
    if (call->retry.attempts > 1)
        log_call(LOG_LEVEL_WARN, "give_up", SUBJECT(call, now_ns), "%s; gave up after %s: %s",
                 failure(call).string, effort(call, now_ns).string, reason);
    else if (log_wants(LOG_LEVEL_DEBUG))
        log_call(LOG_LEVEL_DEBUG, "not_retried", SUBJECT(call, now_ns), "%s; not retried: %s",
                 failure(call).string, reason);
}

void call_log_end(const struct call *call, enum retryshim_outcome outcome, int64_t now_ns)
{
    if (outcome == RETRYSHIM_FAILED)
        log_failure(call, now_ns);
    else if (outcome == RETRYSHIM_SUCCEEDED)
        log_call(LOG_LEVEL_DEBUG, "success", SUBJECT(call, now_ns), "succeeded");
    else if (outcome == RETRYSHIM_RECOVERED && log_wants(LOG_LEVEL_INFO))
        log_call(LOG_LEVEL_INFO, "recovery", SUBJECT(call, now_ns), "recovered after %s",
                 effort(call, now_ns).string);
    else if (log_wants(LOG_LEVEL_INFO))
        log_call(LOG_LEVEL_INFO, "abandon", SUBJECT(call, now_ns),
                 "%s; the program stopped waiting after %s", failure(call).string,
                 effort(call, now_ns).string);
    if (call->has_opened_breaker)
        log_call(LOG_LEVEL_WARN, "pause", SUBJECT(call, now_ns),
                 "retries are paused until a call succeeds, or none comes for %s",
                 duration(call->retry.policy.cooldown_ns).string);
}
