#include "shim/core/call.h"

#include "shim/core/breaker.h"
#include "shim/core/call_log.h"
#include "shim/core/faults.h"
#include "shim/core/hooks.h"
#include "shim/core/process.h"
#include "shim/core/runtime.h"
#include "shim/core/settings.h"
#include "shim/core/shared_state.h"
#include "shim/core/statistics.h"
#include "shim/core/summary.h"

_Static_assert(COUNT_SUCCEEDED + RETRYSHIM_ABANDONED == COUNT_ABANDONED,
               "outcomes are in the order of their counts");

static const struct program *program_of(const struct call *call)
{
    return call->program ? call->program : process_program();
}

void call_open(struct call *call, struct call_traits traits)
{
    struct retry *retry = &call->retry;
    struct query query = {&retry->destination, program_of(call), traits.is_udp,
                          traits.is_nonblocking};
    retry->match = policy_resolve(&settings, &query, &retry->policy, NULL);
    retry->exemption = destination_exemption(&retry->destination, &retry->circumstances,
                                             &retry->policy, retry->match);
    if (call->health_key == 0)
        call->health_key = destination_key(&retry->destination);
    call->generation = process.generation;
    call->is_open = true;
    call->row = retry->destination.kind == CALL_SEND
                    ? statistics_send_row()
                    : counts_row_for(&statistics, &retry->destination);
    call->row->has_calls = true;
    call->row->open_calls++;
}

void call_limit(struct call *call, int64_t limit_ns)
{
    struct retry *retry = &call->retry;
    if (limit_ns < retry_deadline_ns(retry))
        retry->policy.deadline_ns = larger(limit_ns - retry->started_ns, 0);
}

void call_exempt(struct call *call, enum reason reason)
{
    if (call->retry.exemption == REASON_NONE)
        call->retry.exemption = reason;
}

static void note_event(struct call *call)
{
    call->is_eventful = true;
    summary_note_event();
}

static void stop_waiting(struct call *call, int64_t now_ns)
{
    if (call->waiting_since_ns != 0)
        call->row->counts[COUNT_WAITED] += (uint64_t)(now_ns - call->waiting_since_ns);
    call->waiting_since_ns = 0;
}

void call_begin_attempt(struct call *call, int64_t now_ns)
{
    stop_waiting(call, now_ns);
    call->row->counts[COUNT_ATTEMPTS]++;
    call->attempt_is_injected = false;
    call->attempt_was_not_ready = false;
    call->is_admitted = false;
    call->refusals = 0;
}

struct fault call_draw_fault(const struct call *call, int64_t now_ns)
{
    return faults_draw(&call->retry.destination, program_of(call), now_ns);
}

void call_inject(struct call *call, const struct fault *fault, int64_t now_ns)
{
    if (fault->failure == 0 && fault->latency_ns == 0)
        return;
    call->row->counts[COUNT_INJECTED]++;
    call->attempt_is_injected = fault->failure != 0;
    note_event(call);
    call_log_fault(call, fault, now_ns);
}

static struct breaker_call for_breaker(const struct call *call)
{
    return (struct breaker_call){&call->retry, call->row, call->health_key};
}

static void note_failure(struct call *call, int64_t now_ns)
{
    bool may_be_retried = call->retry.exemption == REASON_NONE && call->retry.policy.attempts > 1;
    if (may_be_retried && breaker_note_attempt_failed(for_breaker(call), now_ns))
        call->retry.exemption = REASON_PAUSED;
}

bool call_is_on_last_attempt(struct call *call, int64_t now_ns)
{
    if (breaker_may_be_open(call->health_key))
        note_failure(call, now_ns);
    return retry_is_on_last_attempt(&call->retry, now_ns);
}

static void end(struct call *call, enum retryshim_outcome outcome,
                const struct hook_attempt *attempt)
{
    const struct retry *retry = &call->retry;
    struct count_row *row = call->row;
    enum count count = COUNT_SUCCEEDED + outcome;
    call->is_open = false;
    stop_waiting(call, attempt->now_ns);
    row->counts[count]++;
    row->open_calls -= call->generation == process.generation;
    if (outcome == RETRYSHIM_FAILED && !retry_is_used_up(retry))
        row->unretried = retry->reason;

    bool is_news = call->is_eventful || retry->reason == REASON_PAUSED;
    call->has_opened_breaker =
        breaker_note_call_ended(for_breaker(call), count, is_news, attempt->now_ns);
    call_log_end(call, outcome, attempt->now_ns);
    hooks_announce_end(attempt, retry, outcome);
}

enum verdict call_end_attempt(struct call *call, int error, const struct answer *answer,
                              int64_t now_ns)
{
    struct retry *retry = &call->retry;
    struct hook_attempt attempt = {now_ns, call->attempt_is_injected, answer};
    struct reviewer hooks = {hooks_review, &attempt};
    if (retry_is_listed(retry, error)) {
        call->row->last_error = error;
        note_failure(call, now_ns);
    }
    enum verdict verdict = retry_step(retry, error, now_ns, process_random(), &hooks);
    if (retry->error != 0)
        call->row->last_error = retry->error;
    if (retry->error != 0 && retry->exemption == REASON_NONE)
        runtime_report_doubts();
    if (verdict == VERDICT_RETRY) {
        call->waiting_since_ns = now_ns;
        note_event(call);
        call_log_retry(call, now_ns);
    } else if (verdict == VERDICT_GIVE_UP)
        end(call, RETRYSHIM_FAILED, &attempt);
    else
        end(call, retry->attempts == 1 ? RETRYSHIM_SUCCEEDED : RETRYSHIM_RECOVERED, &attempt);
    return verdict;
}

bool call_admit(struct call *call, int64_t now_ns)
{
    struct retry *retry = &call->retry;
    if (call->is_admitted || now_ns < retry->due_ns)
        return call->is_admitted;
    retry->due_ns = breaker_admit(for_breaker(call), &call->refusals, now_ns);
    call->is_admitted = retry->due_ns <= now_ns;
    if (!call->is_admitted)
        call_log_long_wait(call, now_ns);
    return call->is_admitted;
}

void call_give_up(struct call *call, enum reason reason, int64_t now_ns)
{
    call->retry.reason = reason;
    end(call, RETRYSHIM_FAILED, &(struct hook_attempt){now_ns, call->attempt_is_injected, NULL});
}

void call_void(struct call *call, int64_t now_ns)
{
    if (call->is_eventful || call->generation != process.generation) {
        call_abandon(call, now_ns);
        return;
    }
    call->is_open = false;
    call->row->open_calls--;
    call->row->counts[COUNT_ATTEMPTS]--;
}

void call_abandon(struct call *call, int64_t now_ns)
{
    if (call->is_open)
        end(call, RETRYSHIM_ABANDONED,
            &(struct hook_attempt){now_ns, call->attempt_is_injected, NULL});
}

void call_note_plain_success(struct count_row *row, uint64_t health_key)
{
    counts_add_plain_successes(row, 1);
    if (breaker_kind_has_failed[CALL_CONNECT] || breaker_kind_has_failed[CALL_GETADDRINFO])
        breaker_note_success(health_key);
}

void call_count_plain_success(const struct destination *destination, int64_t stopwatch)
{
    struct count_row *row = counts_row_for(&statistics, destination);
    bool is_its_own = row->key != others_key(destination->kind);
    call_note_plain_success(row, is_its_own && row->key ? row->key : destination_key(destination));
    shared_state_flush_now_and_then(stopwatch);
}
