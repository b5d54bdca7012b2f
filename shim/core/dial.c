#include "shim/core/dial.h"

#include "shim/core/history.h"
#include "shim/core/ready_check.h"
#include "shim/os/kernel.h"
#include "shim/os/parking.h"
#include "shim/os/signals.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/un.h>

/* How long the kernel takes, by default, to give up on a peer that never answers. */
#define HANG_NS (127 * SECOND)
/* An attempt that starts at the deadline has this long to be answered. */
#define LAST_HANDSHAKE_NS (500 * MILLISECOND)
#define LAST_PROBE_NS SECOND
#define LOAN_LOOK_NS (20 * MILLISECOND)
/* Just short of the kernel's second SYN, which would reuse the port and so a stale NAT entry. */
#define FIRST_SILENCE_NS (900 * MILLISECOND)

enum phase {
    CONNECTING,
    CHECKING,
    WAITING,
    DELAYED,
    CONNECTED,
    FAILED
};

struct dial {
    struct call call;
    int fd;
    union {
        union inet_sockaddr inet;
        struct sockaddr_un local;
    } peer;
    socklen_t peer_length;
    struct tuning tuning;
    connect_function *connect_by;
    enum dial_caller caller;
    bool is_onlooker;
    bool may_be_in_use;
    bool skips_check;
    bool has_answered_connect;
    bool kernel_has_answered; /* a connect has returned 0 for the present connection */

    enum phase phase;
    int64_t wake_ns;
    int64_t limit_ns; /* when the program's own patience ends */
    struct parking parking;
    bool is_used;            /* the socket must be disconnected before another attempt */
    bool holds_wakeup_error; /* from dial_wake_waiters */
    bool was_disturbed;
    bool has_just_failed; /* since dial_set_timer */
    struct ready_check check;
    bool keeps_connection; /* while resting, since it holds the server's last answer */

    /* Of the attempt under way. */
    int64_t began_ns;
    int64_t timeout_ns; /* when it counts as ETIMEDOUT */
    int64_t cut_ns;     /* when it is dropped, for that or any other reason */
    int64_t silence_ns; /* how long a retry may go unanswered */
    int delayed_failure;

    struct dial *next_free;
};

static struct dial *free_dials;
_Atomic unsigned dial_count;

/* Memory cannot come from the host's allocator. It is reused, and never given back. */
struct dial *dial_new(const struct dial_request *request)
{
    const size_t dials_in_a_slab = 32;
    struct dial *slab = free_dials ? NULL : kernel_allocate(dials_in_a_slab * sizeof *slab);
    for (size_t i = 0; slab && i < dials_in_a_slab; i++) {
        slab[i].next_free = free_dials;
        free_dials = &slab[i];
    }
    struct dial *dial = free_dials;
    if (!dial)
        return NULL;
    free_dials = dial->next_free;
    signals_note_crowd(++dial_count);

    memset(dial, 0, sizeof *dial);
    dial->fd = request->fd;
    dial->peer_length = (socklen_t)smaller(request->length, sizeof dial->peer);
    memcpy(&dial->peer, (const void *)request->peer, dial->peer_length);
    dial->tuning = request->tuning;
    dial->connect_by = request->connect_by;
    dial->caller = request->caller;
    dial->may_be_in_use = request->may_be_in_use;
    dial->check = (struct ready_check){
        .retry = &dial->call.retry, .login = request->login, .sees_opening = request->sees_opening};
    dial->wake_ns = dial->cut_ns = UNLIMITED;
    dial->silence_ns = FIRST_SILENCE_NS;
    destination_init(&dial->call.retry.destination, CALL_CONNECT);
    destination_set_sockaddr(&dial->call.retry.destination, request->peer, request->length);
    return dial;
}

void dial_free(struct dial *dial)
{
    ready_check_end(&dial->check);
    dial->next_free = free_dials;
    free_dials = dial;
    signals_note_crowd(--dial_count);
}

/* Another thread may have been in the middle of a change, so the parent's slabs are left alone. */
void dials_reset_after_fork(void)
{
    free_dials = NULL;
    dial_count = 0;
    signals_note_crowd(0);
}

static bool is_unix(const struct dial *dial)
{
    return dial->call.retry.destination.is_unix;
}

static bool is_resting(const struct dial *dial)
{
    return dial->phase == WAITING || dial->phase == DELAYED;
}

static bool has_ended(const struct dial *dial)
{
    return dial->phase == CONNECTED || dial->phase == FAILED;
}

/* Whoever watches by signal, or from another process, would take any disconnect for an outcome. */
static bool is_watched_unseen(const struct dial *dial)
{
    return dial->caller != CALLER_BLOCKED && socket_is_watched_unseen(dial->fd);
}

static int last_error(const struct dial *dial)
{
    return dial->call.retry.error != 0 ? dial->call.retry.error : ECONNREFUSED;
}

static void enter(struct dial *dial, enum phase phase, int64_t wake_ns)
{
    dial->phase = phase;
    dial->wake_ns = wake_ns;
}

/* False if the kernel refuses, as gVisor's always does. */
static bool leave_idle(struct dial *dial)
{
    if (dial->is_used)
        dial->is_used = !socket_disconnect(dial->fd);
    parking_end(&dial->parking, dial->fd);
    dial->holds_wakeup_error = false;
    dial->keeps_connection &= dial->is_used;
    return !dial->is_used;
}

/*
 * The call has ended with an error that the kernel does not hold. So that waits end as they should,
 * the socket is given another, which dial_take_error swaps for the right one. A server that was
 * never ready gives its own last answer instead.
 */
static void fail(struct dial *dial)
{
    if (retry_is_used_up(&dial->call.retry))
        history_forget_failure(&dial->call.retry.destination);
    if (dial->keeps_connection) {
        enter(dial, CONNECTED, UNLIMITED);
        return;
    }
    if (dial->caller <= CALLER_IN_CONNECT || is_unix(dial))
        leave_idle(dial);
    else
        parking_fail_socket(&dial->parking, dial->fd, &dial->peer.inet);
    dial->was_disturbed = true;
    enter(dial, FAILED, UNLIMITED);
}

static void give_up(struct dial *dial, enum reason reason, int64_t now_ns)
{
    if (dial->call.retry.error == 0)
        dial->call.retry.error = ETIMEDOUT;
    if (dial->call.is_open)
        call_give_up(&dial->call, reason, now_ns);
    fail(dial);
}

/* A crowd's turns come late, and putting off each backstop would cost more than its retries. */
static int64_t crowd_delay_ns(void)
{
    const int64_t crowd = 100;
    return smaller(larger(dial_count - crowd, 0) * 10 * MILLISECOND, LONGEST_BACKSTOP_DELAY_NS);
}

/* If the socket cannot be parked, finish_if_unparked steps in before anyone can look. */
static void rest(struct dial *dial, int64_t now_ns)
{
    if (dial->keeps_connection)
        return;
    dial->was_disturbed = true;
    if (dial->caller == CALLER_IN_CONNECT)
        dial->caller = CALLER_AWAY;
    if (dial->caller != CALLER_BLOCKED && !is_watched_unseen(dial) &&
        parking_begin(&dial->parking, dial->fd, &dial->peer.inet, &dial->tuning, now_ns,
                      parking_delay(dial->wake_ns, crowd_delay_ns()))) {
        dial->is_used = true;
        dial->holds_wakeup_error = false;
    } else if (leave_idle(dial))
        tuning_restore(dial->fd, &dial->tuning);
    else
        give_up(dial, REASON_CANNOT_PARK, now_ns);
}

static void await_retry(struct dial *dial, int64_t now_ns)
{
    history_note_failure(&dial->call.retry.destination);
    enter(dial, WAITING, dial->call.retry.due_ns);
    dial->has_just_failed = true;
    rest(dial, now_ns);
}

/* The one place where a connect succeeds. */
static void end_attempt(struct dial *dial, int error, int64_t now_ns)
{
    enum verdict verdict = dial->call.is_open ? call_end_attempt(&dial->call, error, NULL, now_ns)
                           : error == 0       ? VERDICT_ACCEPT
                                              : VERDICT_GIVE_UP;
    dial->check.has_probed = false;
    if (verdict == VERDICT_ACCEPT) {
        parking_end(&dial->parking, dial->fd);
        enter(dial, CONNECTED, UNLIMITED);
    } else if (verdict == VERDICT_GIVE_UP)
        fail(dial);
    else
        await_retry(dial, now_ns);
}

static void go_on_checking(struct dial *dial)
{
    bool is_probing = ready_check_is_probing(&dial->check);
    enter(dial, CHECKING, smaller(dial->check.wake_ns, is_probing ? dial->cut_ns : UNLIMITED));
}

static void handshake_succeeded(struct dial *dial, int64_t now_ns)
{
    const struct retry *retry = &dial->call.retry;
    bool is_retry = retry->attempts > 0 && !is_unix(dial);
    if (is_retry)
        socket_discard_queued_errors(dial->fd);
    if (is_retry && socket_is_connected_to_itself(dial->fd)) {
        end_attempt(dial, ECONNREFUSED, now_ns);
        return;
    }
    bool may_check = dial->call.is_open && !dial->skips_check && !is_unix(dial) &&
                     (is_retry || !dial->may_be_in_use) && !socket_is_watched_unseen(dial->fd);
    if (may_check && ready_check_begin(&dial->check, dial->fd, now_ns) == CHECK_GOES_ON) {
        dial->cut_ns = smaller(smaller(dial->timeout_ns, dial->limit_ns),
                               larger(retry_deadline_ns(retry), now_ns + LAST_PROBE_NS));
        go_on_checking(dial);
        return;
    }
    ready_check_replay(&dial->check, dial->fd);
    end_attempt(dial, 0, now_ns);
}

static void kernel_reported(struct dial *dial, int error, int64_t now_ns)
{
    /* These are about what we did to the socket, and say nothing of the network. */
    static const int of_our_making[] = {EINVAL, ECONNABORTED, EALREADY, EISCONN, EBUSY, 0};
    bool is_ours = dial->call.retry.error != 0 && error_is_among(error, of_our_making);
    /* Without an error, someone has read it already, and believes that the connect is over. */
    if (error == 0 || is_ours)
        call_exempt(&dial->call, is_ours ? REASON_CANNOT_PARK : REASON_UNSEEN_WAIT);
    /* With a limit of the program's own, a time-out is that limit at work. */
    if (error == ETIMEDOUT && dial->limit_ns != UNLIMITED && dial->parking.backstop_ns == 0)
        call_limit(&dial->call, now_ns);
    dial->silence_ns = larger(dial->silence_ns, 2 * (now_ns - dial->began_ns));
    end_attempt(dial, error == 0 || is_ours ? last_error(dial) : error, now_ns);
}

/* The last attempt's error stays in the socket, so that it arrives however the program asks. */
static void handshake_failed(struct dial *dial, int64_t now_ns)
{
    if (is_watched_unseen(dial))
        call_exempt(&dial->call, REASON_SHARED_SOCKET);
    if (dial->caller == CALLER_BLOCKED || !dial->call.is_open ||
        !call_is_on_last_attempt(&dial->call, now_ns)) {
        kernel_reported(dial, socket_take_error(dial->fd), now_ns);
        return;
    }
    if (dial->call.retry.exemption == REASON_NONE)
        history_forget_failure(&dial->call.retry.destination);
    parking_end(&dial->parking, dial->fd);
    enter(dial, FAILED, UNLIMITED);
}

/* A retry that we cut short says less than the failure before it. */
static void cut_attempt(struct dial *dial, int64_t now_ns)
{
    bool is_timeout = dial->timeout_ns <= dial->cut_ns || dial->call.retry.error == 0;
    if (is_watched_unseen(dial))
        call_exempt(&dial->call, REASON_SHARED_SOCKET);
    dial->silence_ns = capped_product(dial->silence_ns, 2);
    end_attempt(dial, is_timeout ? ETIMEDOUT : dial->call.retry.error, now_ns);
}

static void watch_handshake(struct dial *dial, int64_t now_ns)
{
    enum socket_state state = socket_handshake_state(dial->fd);
    if (state == SOCKET_CONNECTED)
        handshake_succeeded(dial, now_ns);
    else if (state != SOCKET_CONNECTING)
        handshake_failed(dial, now_ns);
    else if (now_ns >= dial->cut_ns)
        cut_attempt(dial, now_ns);
    else if (ready_check_acts_on_handshake(&dial->check))
        dial->wake_ns = smaller(dial->cut_ns, ready_check_next_look_ns(dial->began_ns, now_ns));
}

static void follow_connect(struct dial *dial, int result, int64_t now_ns)
{
    enter(dial, CONNECTING, dial->cut_ns);
    dial->is_used = !is_unix(dial);
    dial->kernel_has_answered = result == 0;
    if (result == EINPROGRESS && dial->caller == CALLER_IN_CONNECT)
        dial->caller = CALLER_AWAY;
    if (result == EINPROGRESS)
        watch_handshake(dial, now_ns);
    else if (result == 0)
        handshake_succeeded(dial, now_ns);
    else
        kernel_reported(dial, result, now_ns);
}

/*
 * A first attempt is the program's own, and is never cut. A retry ends by the deadline, and while
 * attempts are free, a silent one soon makes way for a fresh one.
 */
static void limit_silence(struct dial *dial, int64_t now_ns)
{
    const struct retry *retry = &dial->call.retry;
    if (retry->error == 0)
        return;
    int64_t cut_ns = larger(retry_deadline_ns(retry), now_ns + LAST_HANDSHAKE_NS);
    if (retry->policy.attempts == UNLIMITED && dial->timeout_ns == UNLIMITED)
        cut_ns = smaller(cut_ns, capped_sum(now_ns, dial->silence_ns));
    dial->cut_ns = smaller(dial->cut_ns, cut_ns);
}

static void start_clock(struct dial *dial, int64_t now_ns)
{
    dial->began_ns = now_ns;
    dial->timeout_ns = capped_sum(now_ns, dial->call.retry.policy.attempt_timeout_ns);
    dial->cut_ns = smaller(dial->timeout_ns, dial->limit_ns);
}

static void connect_socket(struct dial *dial, int64_t now_ns)
{
    dial->was_disturbed = true;
    dial->began_ns = now_ns;
    limit_silence(dial, now_ns);
    int result = EBUSY;
    if (leave_idle(dial)) {
        tuning_restore(dial->fd, &dial->tuning);
        result = socket_start_connect(dial->fd, dial->connect_by, &dial->peer.inet.any,
                                      dial->peer_length);
    }
    /* The server is there, and a blocking connect waits in the kernel for room in its backlog. */
    if (result == EAGAIN && is_unix(dial) && !socket_is_nonblocking(dial->fd))
        result = 0;
    follow_connect(dial, result, now_ns);
}

/* Even after a last probe that fails, we connect, so that the program hears the server itself. */
static void follow_check(struct dial *dial, enum check_verdict verdict, int64_t now_ns)
{
    struct ready_check *check = &dial->check;
    bool was_probe = ready_check_is_probing(check);
    if (verdict == CHECK_GOES_ON && !(was_probe && now_ns >= dial->cut_ns)) {
        dial->keeps_connection = false;
        go_on_checking(dial);
        return;
    }
    check->step = STEP_NONE;
    dial->keeps_connection = check->is_shown && !was_probe;
    if (verdict == CHECK_READY) {
        end_attempt(dial, 0, now_ns);
        return;
    }
    if (verdict != CHECK_RECONNECT) {
        check->has_probed = false;
        dial->call.attempt_was_not_ready = true;
        struct policy *policy = &dial->call.retry.policy;
        policy->max_delay_ns = larger(policy->max_delay_ns, policy->unready_max_delay_ns);
        if (call_end_attempt(&dial->call, ECONNREFUSED, NULL, now_ns) == VERDICT_RETRY) {
            await_retry(dial, now_ns);
            return;
        }
        if (retry_is_used_up(&dial->call.retry))
            history_forget_failure(&dial->call.retry.destination);
    }
    if (verdict == CHECK_RECONNECT || was_probe) {
        start_clock(dial, now_ns);
        connect_socket(dial, now_ns);
    } else
        end_attempt(dial, 0, now_ns);
}

static void make_attempt(struct dial *dial, int injected_error, int64_t now_ns)
{
    if (injected_error != 0 && dial->caller == CALLER_IN_CONNECT)
        dial->caller = CALLER_AWAY;
    if (injected_error != 0)
        end_attempt(dial, injected_error, now_ns);
    else if (dial->keeps_connection) {
        /* A wait may have seen the refusal that this takes away. */
        dial->was_disturbed = true;
        follow_check(dial, ready_check_ask_again(&dial->check, dial->fd, now_ns), now_ns);
    } else
        connect_socket(dial, now_ns);
}

static void begin_attempt(struct dial *dial, int64_t now_ns)
{
    call_begin_attempt(&dial->call, now_ns);
    start_clock(dial, now_ns);
    struct fault fault = call_draw_fault(&dial->call, now_ns);
    /* A unix connect has no handshake that could go unanswered. */
    if (fault.failure == FAILURE_HANG && is_unix(dial))
        fault.failure = 0;
    call_inject(&dial->call, &fault, now_ns);

    bool hangs = fault.failure == FAILURE_HANG;
    int64_t delay_ns = capped_sum(fault.latency_ns, hangs ? HANG_NS : 0);
    dial->delayed_failure = hangs ? ETIMEDOUT : fault.failure;
    if (delay_ns == 0) {
        make_attempt(dial, dial->delayed_failure, now_ns);
        return;
    }
    if (hangs)
        limit_silence(dial, now_ns);
    enter(dial, DELAYED, smaller(capped_sum(now_ns, delay_ns), dial->cut_ns));
    rest(dial, now_ns);
}

static void end_rest(struct dial *dial, int64_t now_ns)
{
    if (!dial->call.is_open)
        fail(dial);
    else if (dial->phase == WAITING)
        begin_attempt(dial, now_ns);
    else if (now_ns >= dial->cut_ns && dial->wake_ns >= dial->cut_ns)
        cut_attempt(dial, now_ns);
    else
        make_attempt(dial, dial->delayed_failure, now_ns);
}

/* It is also over if the call has ended meanwhile, as when a stand-in has come up. */
static bool rest_is_over(struct dial *dial, int64_t now_ns)
{
    if (dial->phase == DELAYED)
        return now_ns >= dial->wake_ns;
    /* A handshake lifts the rate for all who wait, though its own call ends only with an answer. */
    struct call *call = &dial->call;
    call->is_admitted |= now_ns >= call->retry.due_ns &&
                         history_saw_handshake(&call->retry.destination, call->waiting_since_ns);
    bool is_admitted = dial->call.is_open && call_admit(&dial->call, now_ns);
    dial->wake_ns = dial->call.retry.due_ns;
    return is_admitted || !dial->call.is_open;
}

void dial_finish(struct dial *dial, enum reason reason, int64_t now_ns)
{
    call_exempt(&dial->call, reason);
    if (dial->keeps_connection && is_resting(dial))
        give_up(dial, reason, now_ns);
    dial->skips_check = true;
    while (is_resting(dial))
        end_rest(dial, now_ns);
    if (dial->phase == CHECKING)
        follow_check(dial, ready_check_is_probing(&dial->check) ? CHECK_RECONNECT : CHECK_READY,
                     now_ns);
}

void dial_stop_watching(struct dial *dial, int64_t now_ns)
{
    if (dial->phase == CHECKING && !ready_check_is_probing(&dial->check))
        follow_check(dial, CHECK_READY, now_ns);
}

/* An idle socket would read as connected, so one that cannot park makes a last attempt at once. */
static void finish_if_unparked(struct dial *dial, int64_t now_ns)
{
    if (is_resting(dial) && dial->caller != CALLER_BLOCKED && !dial->parking.is_parked &&
        !dial->holds_wakeup_error && !dial->keeps_connection)
        dial_finish(dial, is_watched_unseen(dial) ? REASON_SHARED_SOCKET : REASON_CANNOT_PARK,
                    now_ns);
}

/* A socket that stays as it is misleads nobody, and the backstop ends a loan that lasts. */
static bool may_stay_lent(const struct dial *dial, enum socket_state state, int64_t now_ns)
{
    return dial->keeps_connection ? now_ns - dial->call.retry.due_ns < SECOND
                                  : dial->parking.is_parked && state == SOCKET_CONNECTING;
}

static void watch_rest(struct dial *dial, int64_t now_ns)
{
    enum socket_state state = socket_handshake_state(dial->fd);
    bool is_private = dial->caller == CALLER_BLOCKED && !dial->keeps_connection;
    enum socket_audience audience = is_private ? SOCKET_PRIVATE : socket_audience(dial->fd);
    if (state == SOCKET_CONNECTED && !dial->keeps_connection) {
        /* Another holder of the socket has connected it, and that connection is not ours to end. */
        dial_abandon(dial, now_ns);
        enter(dial, CONNECTED, UNLIMITED);
    } else if (audience == SOCKET_LENT && may_stay_lent(dial, state, now_ns))
        dial->wake_ns = larger(dial->wake_ns, now_ns + LOAN_LOOK_NS);
    else if (audience != SOCKET_PRIVATE && dial->caller != CALLER_BLOCKED)
        give_up(dial, REASON_SHARED_SOCKET, now_ns);
    else if (state != SOCKET_CONNECTING && parking_was_aborted(&dial->parking, dial->fd))
        give_up(dial, REASON_UNSEEN_WAIT, now_ns);
    else if (rest_is_over(dial, now_ns))
        end_rest(dial, now_ns);
    else if (dial->caller == CALLER_BLOCKED)
        return;
    else if (state == SOCKET_CONNECTING)
        parking_set_backstop(&dial->parking, dial->fd, dial->wake_ns);
    else
        rest(dial, now_ns);
}

/* Whatever the other process does next, a failure that we can see is our outcome. */
static void look_on(struct dial *dial)
{
    enum socket_state state = socket_handshake_state(dial->fd);
    if (dial->phase == CONNECTING && state != SOCKET_CONNECTING)
        dial->phase = state == SOCKET_CONNECTED ? CONNECTED : FAILED;
    dial->was_disturbed = dial->phase != FAILED;
}

void dial_advance(struct dial *dial, int64_t now_ns)
{
    if (dial->is_onlooker)
        look_on(dial);
    else if (dial->phase == CONNECTING)
        watch_handshake(dial, now_ns);
    else if (dial->phase == CHECKING)
        follow_check(dial, ready_check_advance(&dial->check, dial->fd, now_ns), now_ns);
    else if (is_resting(dial))
        watch_rest(dial, now_ns);
    finish_if_unparked(dial, now_ns);
}

size_t dial_send(struct dial *dial, const struct iovec *pieces, size_t count, int64_t now_ns)
{
    size_t taken = 0;
    follow_check(dial, ready_check_send(&dial->check, dial->fd, pieces, count, &taken, now_ns),
                 now_ns);
    finish_if_unparked(dial, now_ns);
    return taken;
}

bool dial_postpone(struct dial *dial, int64_t now_ns)
{
    return dial->phase == WAITING && !rest_is_over(dial, now_ns) &&
           dial->wake_ns <= parking_lasts_until_ns(&dial->parking);
}

/* Two names of one address may have different rules and stand-ins, and so may two processes. */
static uint64_t line_key(const struct dial *dial)
{
    const struct call *call = &dial->call;
    return hash_mix(call->health_key + (uint64_t)call->pid,
                    destination_key(&call->retry.destination));
}

/* Only a fresh failure sends it to the back, or a line in which none is due would never rest. */
void dial_set_timer(struct dial *dial, struct timer *timer, int64_t limit_ns)
{
    const struct call *call = &dial->call;
    int64_t wake_ns = smaller(dial->wake_ns, limit_ns);
    bool waits_in_line = dial->phase == WAITING && call->is_put_off;
    if (!waits_in_line) {
        timer_set(timer, wake_ns);
        waits_in_line = dial->phase == WAITING && dial->has_just_failed &&
                        timer_has_line(timer, line_key(dial));
    }
    dial->has_just_failed = false;
    if (!waits_in_line)
        return;
    int64_t latest_ns = smaller(smaller(call->own_end_ns, retry_deadline_ns(&call->retry)),
                                smaller(parking_lasts_until_ns(&dial->parking), limit_ns));
    timer_set_in_line(timer, line_key(dial), wake_ns, larger(wake_ns, latest_ns));
}

static void review_limit(struct dial *dial)
{
    int64_t patience_ns =
        is_unix(dial)
            ? socket_timeout_ns(dial->fd, SO_SNDTIMEO)
            : tuning_patience_ns(&dial->tuning, parking_user_timeout_ms(&dial->parking, dial->fd));
    dial->limit_ns = capped_sum(dial->call.retry.started_ns, patience_ns);
    call_limit(&dial->call, dial->limit_ns);
}

static void open_call(struct dial *dial)
{
    dial->call.retry.circumstances = (struct circumstances){
        .is_stream = true, .is_health_check = !is_unix(dial) && socket_delays_last_ack(dial->fd)};
    call_open(&dial->call, (struct call_traits){0});
    review_limit(dial);
}

void dial_start(struct dial *dial, int64_t now_ns)
{
    open_call(dial);
    begin_attempt(dial, now_ns);
    finish_if_unparked(dial, now_ns);
}

void dial_adopt(struct dial *dial, int result, int64_t now_ns)
{
    open_call(dial);
    if (dial->caller == CALLER_SAW_FAILURE)
        call_exempt(&dial->call, REASON_UNSEEN_WAIT);
    call_begin_attempt(&dial->call, dial->call.retry.started_ns);
    start_clock(dial, dial->call.retry.started_ns);
    /* The kernel applies the program's own limit to the program's own attempt. */
    dial->cut_ns = dial->timeout_ns < dial->limit_ns ? dial->timeout_ns : UNLIMITED;
    follow_connect(dial, result, now_ns);
    finish_if_unparked(dial, now_ns);
}

void dial_look_on(struct dial *dial, int last_error)
{
    dial->is_onlooker = true;
    dial->call.retry.error = last_error;
}

struct dial_status dial_status(const struct dial *dial)
{
    struct dial_status status = {
        .outcome = dial->phase == CONNECTED ? DIAL_CONNECTED
                   : dial->phase == FAILED  ? DIAL_FAILED
                                            : DIAL_UNDER_WAY,
        .events = dial->phase == CONNECTING ? POLLOUT : 0,
        .wake_ns = dial->wake_ns,
        .is_held = dial->caller <= CALLER_IN_CONNECT,
        .is_shown = dial->check.is_shown,
    };
    enum check_step step = dial->phase == CHECKING ? dial->check.step : STEP_NONE;
    if (step == STEP_OPENING) {
        status.events = POLLIN;
        status.is_silent = dial->check.length == 0;
        status.allowed = POLLOUT;
    } else if (step == STEP_MUFFLED) {
        status.allowed = POLLOUT;
        status.masked = POLLIN;
    } else if (step == STEP_PASSING)
        status.allowed = POLLIN | POLLOUT;
    else if (step != STEP_NONE || (is_resting(dial) && dial->keeps_connection))
        status.masked = POLLIN | POLLOUT;
    return status;
}

struct call *dial_call(struct dial *dial)
{
    return &dial->call;
}

void dial_use_descriptor(struct dial *dial, int fd)
{
    dial->fd = fd;
}

bool dial_take_disturbance(struct dial *dial)
{
    bool was_disturbed = dial->was_disturbed;
    dial->was_disturbed = false;
    return was_disturbed;
}

bool dial_is_waiting(const struct dial *dial)
{
    return dial->phase == WAITING;
}

int64_t dial_silent_since_ns(const struct dial *dial)
{
    return dial->phase == CONNECTING && dial->cut_ns == UNLIMITED ? dial->began_ns : UNLIMITED;
}

/* A unix socket has no "in progress" state in which it could go on. */
void dial_release(struct dial *dial, int64_t now_ns)
{
    if (dial->caller != CALLER_BLOCKED)
        return;
    dial->caller = CALLER_AWAY;
    if (is_unix(dial) && !has_ended(dial)) {
        call_abandon(&dial->call, now_ns);
        fail(dial);
    } else if (dial->phase == FAILED)
        fail(dial);
    else if (is_resting(dial))
        rest(dial, now_ns);
    finish_if_unparked(dial, now_ns);
}

void dial_advance_for_reader(struct dial *dial, bool may_be_misled, int64_t now_ns)
{
    if (dial->caller == CALLER_BLOCKED)
        return;
    if (dial->check.step == STEP_PASSING)
        dial_stop_watching(dial, now_ns);
    if (dial->call.is_open && !has_ended(dial)) {
        enum socket_state state = socket_handshake_state(dial->fd);
        bool has_failed = state == SOCKET_CLOSED && !dial->holds_wakeup_error;
        enum reason reason = is_watched_unseen(dial) ? REASON_SHARED_SOCKET : REASON_UNSEEN_WAIT;
        if (has_failed && dial->phase == CONNECTING) {
            if (!call_is_on_last_attempt(&dial->call, now_ns))
                call_exempt(&dial->call, reason);
        } else if (has_failed || (may_be_misled && state != SOCKET_CONNECTED))
            give_up(dial, reason, now_ns);
    }
    dial_advance(dial, now_ns);
}

void dial_time_out(struct dial *dial, int64_t now_ns)
{
    const struct retry *retry = &dial->call.retry;
    if (retry->error == 0 || retry->match >= MATCH_NAMED)
        return;
    if (dial->phase == CONNECTING)
        dial_advance(dial, now_ns);
    if (dial->call.is_open && (dial->phase == CONNECTING || is_resting(dial)))
        give_up(dial, REASON_OWN_TIMEOUT, now_ns);
}

void dial_move(struct dial *dial, const struct address *address)
{
    struct destination *destination = &dial->call.retry.destination;
    destination->address = *address;
    address_to_sockaddr(address, destination->port, &dial->peer.inet);
}

/* The error that wakes them is not one: the next dial_advance parks the socket again. */
void dial_wake_waiters(struct dial *dial)
{
    if (dial->phase == CONNECTING && dial->cut_ns != UNLIMITED) {
        dial->parking.since_ns = dial->began_ns;
        parking_set_backstop(&dial->parking, dial->fd, dial->cut_ns);
    } else if (dial->parking.is_parked && !is_watched_unseen(dial) && socket_abort(dial->fd)) {
        parking_end(&dial->parking, dial->fd);
        dial->holds_wakeup_error = dial->was_disturbed = true;
    }
}

void dial_lend_options(struct dial *dial)
{
    parking_lend_options(&dial->parking, dial->fd);
}

void dial_reclaim_options(struct dial *dial, const struct tuning *changes)
{
    parking_reclaim_options(&dial->parking, dial->fd);
    for (enum tuned_option option = 0; changes && option < TUNED_OPTION_COUNT; option++)
        if (changes->options[option] != 0)
            dial->tuning.options[option] = changes->options[option];
    if (changes && dial->call.is_open)
        review_limit(dial);
}

int dial_take_error(struct dial *dial, int64_t now_ns)
{
    int error = socket_take_error(dial->fd);
    if (dial->call.is_open)
        call_end_attempt(&dial->call, error != 0 ? error : last_error(dial), NULL, now_ns);
    return dial->call.retry.error != 0 || error == 0 ? last_error(dial) : error;
}

/* An onlooker never disconnects: the other process may yet connect the socket. */
int dial_take_result(struct dial *dial, int64_t now_ns)
{
    if (dial->phase == FAILED) {
        int error = dial_take_error(dial, now_ns);
        if (!dial->is_onlooker && !is_unix(dial) && socket_state(dial->fd) != SOCKET_CONNECTED)
            socket_disconnect(dial->fd);
        return error;
    }
    if (dial->check.is_shown && dial->has_answered_connect)
        return EISCONN;
    dial->has_answered_connect = true;
    dial->caller = CALLER_AWAY;
    if (is_unix(dial) || dial->kernel_has_answered ||
        (dial->check.is_shown && !socket_has_peer(dial->fd)))
        return 0;
    /* The kernel marks a socket as connected only when a connect has seen it so. */
    int result = socket_start_connect(dial->fd, NULL, &dial->peer.inet.any, dial->peer_length);
    return result == EISCONN ? 0 : result;
}

/* Another holder of the socket may yet ask for its error, so one that we read is put back. */
void dial_abandon(struct dial *dial, int64_t now_ns)
{
    bool is_unread_failure = dial->phase == FAILED && dial->call.is_open;
    if (ready_check_is_probing(&dial->check))
        socket_abort(dial->fd);
    else if (dial->call.is_open && dial->phase == CHECKING &&
             (dial->fd < 0 ? dial->check.is_shown : socket_state(dial->fd) == SOCKET_CONNECTED))
        end_attempt(dial, 0, now_ns);
    else if (dial->call.is_open && dial->phase == CONNECTING &&
             socket_state(dial->fd) == SOCKET_CONNECTED) {
        ready_check_replay(&dial->check, dial->fd);
        end_attempt(dial, 0, now_ns);
    } else if (is_unread_failure && (dial->call.retry.error != 0 || is_watched_unseen(dial)))
        call_end_attempt(&dial->call, last_error(dial), NULL, now_ns);
    else if (is_unread_failure) {
        dial_take_error(dial, now_ns);
        parking_fail_socket(&dial->parking, dial->fd, &dial->peer.inet);
    }
    call_abandon(&dial->call, now_ns);
    parking_end(&dial->parking, dial->fd);
}
