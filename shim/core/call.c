#include "shim/core/call.h"

#include "shim/core/call_log.h"
#include "shim/core/faults.h"
#include "shim/core/hooks.h"
#include "shim/core/own_timeouts.h"
#include "shim/core/process.h"
#include "shim/core/runtime.h"
#include "shim/core/serving.h"
#include "shim/core/settings.h"
#include "shim/core/shared_state.h"
#include "shim/core/stand_ins.h"
#include "shim/core/statistics.h"
#include "shim/core/summary.h"
#include "shim/os/clock.h"

#include <sys/utsname.h>

/* However long the delay, a call looks this often for a reason to stop waiting. */
#define LOOK_INTERVAL_NS (250 * MILLISECOND)
/* The longest that a lookup's attempt is taken to last. */
#define LOOKUP_ATTEMPT_NS (30 * SECOND)

_Static_assert(COUNT_SUCCEEDED + RETRYSHIM_ABANDONED == COUNT_ABANDONED,
               "outcomes are in the order of their counts");

static const struct program *program_of(const struct call *call)
{
    return call->program ? call->program : process_program();
}

static uint64_t successes(const struct count_row *row)
{
    return row->plain_successes + row->counts[COUNT_SUCCEEDED] + row->counts[COUNT_RECOVERED];
}

static struct query query_for(const struct call *call, int64_t now_ns)
{
    return (struct query){.destination = &call->retry.destination,
                          .program = program_of(call),
                          .has_succeeded = successes(call->row) > 0,
                          .age_ns = now_ns - process.started_ns};
}

uint64_t call_health_key(const struct destination *destination)
{
    if (!destination->has_address)
        return destination_key(destination);
    return hash_mix(address_hash(&destination->address), destination->port) | UINT64_C(1) << 63;
}

static bool is_lookup_of_own_name(const struct destination *destination)
{
    static struct utsname machine;
    return destination->kind == CALL_GETADDRINFO && uname(&machine) == 0 &&
           span_is(span_of(machine.nodename), destination->name);
}

void call_open(struct call *call, struct call_traits traits)
{
    struct retry *retry = &call->retry;
    call->row = retry->destination.kind == CALL_SEND
                    ? statistics_send_row()
                    : counts_row_for(&statistics, &retry->destination);
    call->row->has_calls = true;
    call->row->open_calls++;
    call->earlier_successes = successes(call->row);
    call->generation = process.generation;
    call->is_open = true;
    if (call->health_key == 0)
        call->health_key = call_health_key(&retry->destination);

    struct query query = query_for(call, retry->started_ns);
    query.is_udp = traits.is_udp;
    query.is_nonblocking = traits.is_nonblocking;
    call->rules_version = runtime_rules_version();
    retry->match = policy_resolve(&settings, &query, &retry->policy, NULL);
    retry->circumstances.is_own_name = is_lookup_of_own_name(&retry->destination);
    retry->exemption =
        destination_exemption(&retry->destination, &retry->circumstances, retry->match);
    int64_t startup_ns = startup_left_ns(&retry->policy, &query);
    call->startup_ends_ns = startup_ns > 0 ? capped_sum(retry->started_ns, startup_ns) : 0;
    if (stand_ins_concern(call))
        hand_overs_inherit(call);
}

void call_limit(struct call *call, int64_t limit_ns)
{
    retry_limit(&call->retry, limit_ns);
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
    call->began_ns = now_ns;
    call->attempt_is_injected = false;
    call->attempt_was_not_ready = false;
    call->is_admitted = call->is_put_off = false;
    call->refusals /= 2; /* its crowd is probably still there */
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

/* Why a call that is failing should not wait, given what else the program could be doing. */
static enum reason reason_to_move_on(struct call *call, int64_t now_ns)
{
    const struct retry *retry = &call->retry;
    bool is_lookup = retry->destination.kind == CALL_GETADDRINFO;
    enum reason reason = REASON_NONE;
    if (stand_ins_concern(call) && !(is_lookup && call->has_looked))
        reason = stand_ins_look(call, program_of(call), now_ns);
    if (reason != REASON_NONE || !is_lookup)
        return reason;
    return serving_let_lookup_wait(
        smaller(retry_deadline_ns(retry), larger(now_ns, call->attempt_due_ns) + LOOKUP_ATTEMPT_NS),
        now_ns);
}

static bool may_be_retried(const struct call *call)
{
    return call->retry.exemption == REASON_NONE && call->retry.policy.attempts > 1;
}

/* Later looks come just before an attempt, in case the call's own server is back as well. */
static void consider_moving_on(struct call *call, int64_t now_ns)
{
    if (may_be_retried(call) && call->retry.attempts == 0 && !call->has_looked)
        call_exempt(call, reason_to_move_on(call, now_ns));
    /* A server that has just begun to listen is news, and the stand-in is likely no further on. */
    if (!call->attempt_was_not_ready || call->was_not_ready)
        call_exempt(call, call->leaves_for);
}

static void tell_breaker_of_failure(struct call *call, int64_t now_ns)
{
    if (may_be_retried(call) && breaker_note_attempt_failed(for_breaker(call), now_ns) &&
        call->startup_ends_ns == 0)
        call_exempt(call, REASON_PAUSED);
}

bool call_is_on_last_attempt(struct call *call, int64_t now_ns)
{
    consider_moving_on(call, now_ns);
    if (breaker_may_be_open(call->health_key))
        tell_breaker_of_failure(call, now_ns);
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

    if (call->generation == process.generation && outcome == RETRYSHIM_ABANDONED)
        own_timeouts_note_abandoned(call, successes(row), attempt->now_ns);
    if (call->generation == process.generation && stand_ins_concern(call))
        stand_ins_note_end(call, attempt->now_ns);

    shared_state_end_wait(&call->wait);
    hint_note_call(retry, call->attempt_is_injected);
    bool is_news = call->is_eventful || retry->reason == REASON_PAUSED;
    call->has_opened_breaker =
        breaker_note_call_ended(for_breaker(call), count, is_news, attempt->now_ns);
    call_log_end(call, program_of(call), outcome, attempt->now_ns);
    hooks_announce_end(attempt, retry, outcome);
}

/* Sets when to ask call_admit next: when the attempt is due, or for a look before that. */
static void plan_look(struct call *call, int64_t now_ns)
{
    call->own_end_ns = smaller(own_timeouts_end_ns(call, successes(call->row), now_ns),
                               call->startup_ends_ns != 0 ? call->startup_ends_ns : UNLIMITED);
    int64_t due_ns = smaller(call->attempt_due_ns, call->own_end_ns);
    if (call->has_stand_ins || call->rules_version != 0)
        due_ns = smaller(due_ns, now_ns + LOOK_INTERVAL_NS);
    call->retry.due_ns = larger(due_ns, now_ns);
}

enum verdict call_end_attempt(struct call *call, int error, const struct answer *answer,
                              int64_t now_ns)
{
    struct retry *retry = &call->retry;
    struct hook_attempt attempt = {now_ns, call->attempt_is_injected, answer};
    struct reviewer hooks = {hooks_review, &attempt};
    if (retry_is_listed(retry, error)) {
        call->row->last_error = error;
        consider_moving_on(call, now_ns);
        tell_breaker_of_failure(call, now_ns);
    }
    if (stand_ins_concern(call))
        stand_ins_note_attempt(call, error != 0, now_ns);
    call->leaves_for = REASON_NONE;
    enum verdict verdict = retry_step(retry, error, now_ns, process_random(), &hooks);
    if (retry->error != 0)
        call->row->last_error = retry->error;
    if (retry->error != 0 && retry->exemption == REASON_NONE)
        runtime_report_doubts();
    if (verdict == VERDICT_RETRY) {
        call->waiting_since_ns = now_ns;
        call->attempt_due_ns = retry->due_ns;
        call->was_slow = now_ns - call->began_ns > LOOK_INTERVAL_NS;
        note_event(call);
        call_log_retry(call, now_ns);
        shared_state_begin_wait(&call->wait, call->row, call->health_key, retry);
        plan_look(call, now_ns);
    } else if (verdict == VERDICT_GIVE_UP)
        end(call, RETRYSHIM_FAILED, &attempt);
    else
        end(call,
            retry->attempts > 1 || (retry->destination.has_address && walk_has_waited(&call->walk))
                ? RETRYSHIM_RECOVERED
                : RETRYSHIM_SUCCEEDED,
            &attempt);
    return verdict;
}

/* A call keeps its policy, unless a live edit or the end of `startup` takes its retries away. */
static enum reason review_policy(struct call *call, int64_t now_ns)
{
    static struct policy policy;
    struct retry *retry = &call->retry;
    unsigned version = runtime_rules_version();
    bool ends_startup = call->startup_ends_ns != 0 && now_ns >= call->startup_ends_ns;
    if ((version == call->rules_version && !ends_startup) || retry->destination.kind == CALL_SEND)
        return REASON_NONE;
    call->rules_version = version;
    struct query query = query_for(call, now_ns);
    query.has_succeeded = call->earlier_successes > 0;
    enum match match = policy_resolve(&settings, &query, &policy, NULL);
    if (policy.attempts == 1 || policy.deadline_ns == 0)
        return REASON_RETRIES_OFF;
    if (ends_startup) {
        call->startup_ends_ns = 0;
        retry->policy.attempt_timeout_ns = policy.attempt_timeout_ns;
        retry->policy.resolve_ns = policy.resolve_ns;
    }
    bool was_listed = retry_is_listed(retry, retry->error);
    retry->policy.on = policy.on;
    if (was_listed && !retry_is_listed(retry, retry->error))
        return REASON_NOT_LISTED;
    return destination_exemption(&retry->destination, &retry->circumstances, match);
}

static enum reason reason_to_stop_waiting(struct call *call, int64_t now_ns)
{
    /* At the deadline one attempt is left anyway, and giving up then counts towards the breaker. */
    if (now_ns >= retry_deadline_ns(&call->retry))
        return REASON_NONE;
    enum reason reason = review_policy(call, now_ns);
    return reason != REASON_NONE ? reason : reason_to_move_on(call, now_ns);
}

bool call_admit(struct call *call, int64_t now_ns)
{
    struct retry *retry = &call->retry;
    if (call->is_admitted || now_ns < retry->due_ns)
        return call->is_admitted;
    if (now_ns >= own_timeouts_end_ns(call, successes(call->row), now_ns)) {
        call_give_up(call, REASON_LEARNT_TIMEOUT, now_ns);
        return false;
    }
    enum reason reason = reason_to_stop_waiting(call, now_ns);
    if (reason != REASON_NONE && call->was_slow && retry->destination.kind == CALL_CONNECT) {
        call_give_up(call, reason, now_ns);
        return false;
    }
    /* Where it is quick, one last attempt is worth making. */
    call->was_not_ready = call->attempt_was_not_ready;
    if (reason_is_stand_in(reason))
        call->leaves_for = reason;
    else
        call_exempt(call, reason);
    if (reason == REASON_NONE && now_ns >= call->attempt_due_ns) {
        call->attempt_due_ns = breaker_admit(for_breaker(call), &call->refusals, now_ns);
        call->is_put_off = call->attempt_due_ns > now_ns;
    }
    call->is_admitted = reason != REASON_NONE || call->attempt_due_ns <= now_ns;
    if (!call->is_admitted) {
        call_log_long_wait(call, now_ns);
        plan_look(call, now_ns);
    }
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

bool call_count_as_recovery(struct count_row *row)
{
    bool has_entered = lock_enter();
    bool is_recovery = lock_is_mine && hand_overs_end_walk(row, clock_now_ns());
    if (is_recovery) {
        row->has_calls = true;
        row->counts[COUNT_ATTEMPTS]++;
        row->counts[COUNT_RECOVERED]++;
        shared_state_flush_row(row);
    }
    if (has_entered)
        lock_leave();
    return is_recovery;
}

struct tally call_tally_for(const struct destination *destination)
{
    return (struct tally){counts_row_for(&statistics, destination), call_health_key(destination)};
}

void call_count_plain_success(const struct destination *destination, int64_t stopwatch)
{
    call_note_plain_success(call_tally_for(destination));
    shared_state_flush_now_and_then(stopwatch);
}
