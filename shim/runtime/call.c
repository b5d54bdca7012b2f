#include "shim/runtime/call.h"

#include "shim/runtime/call_log.h"
#include "shim/runtime/faults.h"
#include "shim/runtime/hooks.h"
#include "shim/runtime/ledger.h"
#include "shim/runtime/process.h"
#include "shim/runtime/settings.h"
#include "shim/runtime/sharing.h"
#include "shim/runtime/summary.h"

_Static_assert(COUNT_SUCCEEDED + RETRYSHIM_ABANDONED == COUNT_ABANDONED,
               "outcomes are in the order of their counts");

/* Static, under the lock, because the host's thread may have a tiny stack. */
static struct shared_row shared;

static struct health all_peers;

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
                    ? ledger_send_row()
                    : tally_row_for(&ledger_tally, &retry->destination);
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

static bool may_be_retried(const struct call *call)
{
    return call->retry.exemption == REASON_NONE && call->retry.policy.attempts > 1;
}

/* Only a call's first failure asks the breaker: one that is under way keeps its retries. */
static void note_failure(struct call *call, int64_t now_ns)
{
    if (!may_be_retried(call))
        return;
    struct retry *retry = &call->retry;
    ledger_has_failed[retry->destination.kind] = true;
    struct health *health = health_claim(&ledger_health, call->health_key, now_ns);
    bool is_first = retry->attempts == 0;
    bool is_shared = is_first && sharing_begin(&shared, call->row, health);
    breaker_note_failure(health, &retry->policy, now_ns);
    bool is_send = retry->destination.kind == CALL_SEND;
    if (is_first && (breaker_is_open(health, &retry->policy) ||
                     (is_send && crowd_breaker_is_open(&all_peers, &retry->policy, now_ns))))
        retry->exemption = REASON_PAUSED;
    if (is_shared)
        sharing_end(&shared, &retry->policy);
}

bool call_is_on_last_attempt(struct call *call, int64_t now_ns)
{
    struct health *health = health_find(&ledger_health, call->health_key);
    if (health && health->give_ups > 0)
        note_failure(call, now_ns);
    return retry_is_on_last_attempt(&call->retry, now_ns);
}

static void update_breaker(struct call *call, struct health *health, enum retryshim_outcome outcome,
                           int64_t now_ns)
{
    const struct retry *retry = &call->retry;
    if (outcome == RETRYSHIM_SUCCEEDED || outcome == RETRYSHIM_RECOVERED)
        health_forget(&ledger_health, call->health_key);
    else if (breaker_counts(health, retry, outcome == RETRYSHIM_ABANDONED, now_ns) &&
             ++health->give_ups == retry->policy.breaker)
        call->has_opened_breaker = true;
}

static void count_outcome(struct call *call, enum retryshim_outcome outcome)
{
    struct tally_row *row = call->row;
    row->counts[COUNT_SUCCEEDED + outcome]++;
    row->open_calls -= call->generation == process.generation;
    if (outcome == RETRYSHIM_FAILED && !retry_is_used_up(&call->retry))
        row->unretried = call->retry.reason;
}

static void end(struct call *call, enum retryshim_outcome outcome,
                const struct hook_attempt *attempt)
{
    call->is_open = false;
    stop_waiting(call, attempt->now_ns);
    struct health *health = health_find(&ledger_health, call->health_key);
    bool is_news = call->is_eventful || call->retry.reason == REASON_PAUSED;
    count_outcome(call, outcome);
    if (call->retry.destination.kind == CALL_SEND)
        crowd_breaker_note_end(&all_peers, &call->retry, attempt->now_ns);
    bool is_shared = is_news && sharing_begin(&shared, call->row, health);
    if (health)
        update_breaker(call, health, outcome, attempt->now_ns);
    if (is_shared)
        sharing_end(&shared, &call->retry.policy);
    call_log_end(call, outcome, attempt->now_ns);
    hooks_announce_end(attempt, &call->retry, outcome);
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
    struct health *health = health_find(&ledger_health, call->health_key);
    retry->due_ns = rate_admit(health, retry, &call->refusals, now_ns, process_random());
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
