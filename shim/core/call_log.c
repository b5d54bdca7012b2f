#include "shim/core/call_log.h"

#include "shim/core/log.h"
#include "shim/core/settings.h"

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
    if (call->has_warned || call->attempt_due_ns - retry->started_ns < LONG_WAIT_NS)
        return;
    call->has_warned = true;
    call->warning_was_seen =
        log_call(LOG_LEVEL_WARN, "waiting", SUBJECT(call, now_ns), "%s; retrying %s",
                 failure(call).string, budget(&retry->policy).string);
}

void call_log_retry(struct call *call, int64_t now_ns)
{
    if (log_wants(LOG_LEVEL_INFO))
        log_call(LOG_LEVEL_INFO, "retry", SUBJECT(call, now_ns),
                 "attempt %" PRId64 " failed with %s; next in %s", call->retry.attempts,
                 failure(call).string, duration(call->attempt_due_ns - now_ns).string);
    call_log_long_wait(call, now_ns);
}

/* Names the setting that has ended the call, if it was not a default. */
static struct phrase limiting_setting(const struct retry *retry, const struct program *program)
{
    static struct policy policy;
    static struct origin origins[POLICY_KEY_COUNT];
    struct phrase phrase;
    struct text text = text_in(phrase.string, sizeof phrase.string);
    if (!retry_is_used_up(retry))
        return phrase;
    const struct query query = {&retry->destination, program, .has_succeeded = true};
    policy_resolve(&settings, &query, &policy, origins);
    enum policy_key key = retry->reason == REASON_ATTEMPTS ? KEY_ATTEMPTS : KEY_DEADLINE;
    const struct origin *origin = &origins[key];
    if (key == KEY_DEADLINE && policy.deadline_ns != retry->policy.deadline_ns)
        return phrase;
    if (origin->type == ORIGIN_RULE) {
        bool is_file = origin->rules == &settings.rules[RULES_FILE];
        text_printf(&text, " (%s, %s %u)", settings_variable(is_file ? "config" : "rules"),
                    is_file ? "line" : "rule", origin->rule->place);
    } else if (origin->type == ORIGIN_GENERAL_VARIABLE || origin->type == ORIGIN_CALL_VARIABLE) {
        text_add(&text, " (");
        environment_format_variable(
            &text, &settings.environment, &policy_keys[key],
            origin->type == ORIGIN_CALL_VARIABLE ? call_kind_name(retry->destination.kind) : NULL);
        text_add(&text, ")");
    }
    return phrase;
}

static void log_failure(const struct call *call, const struct program *program, int64_t now_ns)
{
    const struct retry *retry = &call->retry;
    const char *reason = reason_text(retry->reason);
    bool has_waited = retry->backoff.waits > 0;
    bool spares_others =
        retry->reason == REASON_EVENT_LOOP || retry->reason == REASON_ANOTHER_LOOKUP;
    if (has_waited && reason_is_stand_in(retry->reason))
        log_call(call->warning_was_seen || retry->reason == REASON_TRIAL ? LOG_LEVEL_WARN
                                                                         : LOG_LEVEL_INFO,
                 "hand_over", SUBJECT(call, now_ns), "%s; handed to the program after %s: %s",
                 failure(call).string, effort(call, now_ns).string, reason);
    else if (retry->attempts > 1 || call->has_warned)
        log_call(LOG_LEVEL_WARN, "give_up", SUBJECT(call, now_ns), "%s; gave up after %s: %s%s",
                 failure(call).string, effort(call, now_ns).string, reason,
                 limiting_setting(retry, program).string);
    else
        log_call(spares_others || reason_is_stand_in(retry->reason) ? LOG_LEVEL_INFO
                                                                    : LOG_LEVEL_DEBUG,
                 "not_retried", SUBJECT(call, now_ns), "%s; not retried: %s", failure(call).string,
                 reason);
}

void call_log_end(const struct call *call, const struct program *program,
                  enum retryshim_outcome outcome, int64_t now_ns)
{
    if (outcome == RETRYSHIM_FAILED)
        log_failure(call, program, now_ns);
    else if (outcome == RETRYSHIM_SUCCEEDED)
        log_call(LOG_LEVEL_DEBUG, "success", SUBJECT(call, now_ns), "succeeded");
    else if (outcome == RETRYSHIM_RECOVERED)
        log_call(call->warning_was_seen ? LOG_LEVEL_WARN : LOG_LEVEL_INFO, "recovery",
                 SUBJECT(call, now_ns), "recovered after %s", effort(call, now_ns).string);
    else if (log_wants(LOG_LEVEL_INFO))
        log_call(LOG_LEVEL_INFO, "abandon", SUBJECT(call, now_ns),
                 "%s; the program stopped waiting after %s", failure(call).string,
                 effort(call, now_ns).string);
    if (call->has_opened_breaker)
        log_call(LOG_LEVEL_WARN, "pause", SUBJECT(call, now_ns),
                 "retries are paused until a call succeeds, or none comes for %s",
                 duration(call->retry.policy.cooldown_ns).string);
}
