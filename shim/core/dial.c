#include "shim/core/dial.h"

#include "shim/os/kernel.h"

#include <errno.h>
#include <netinet/tcp.h>

/* How long the kernel takes, by default, to give up on a peer that never answers. */
#define HANG_NS (127 * SECOND)

static void enter(struct dial *dial, enum dial_phase phase, int64_t wake_ns)
{
    dial->phase = phase;
    dial->wake_ns = wake_ns;
}

static int last_error(const struct dial *dial)
{
    return dial->call.retry.error != 0 ? dial->call.retry.error : ECONNREFUSED;
}

static void leave_idle(struct dial *dial)
{
    socket_disconnect(dial->fd);
    parking_end(&dial->parking, dial->fd);
}

/*
 * The call has ended with an error that the kernel does not hold. So that waits end as they should,
 * the socket is given another, which dial_take_error swaps for the right one.
 */
static void fail(struct dial *dial)
{
    if (dial->is_held || dial->answers_at_once)
        leave_idle(dial);
    else
        parking_fail_socket(&dial->parking, dial->fd, &dial->peer);
    dial->was_disturbed = true;
    enter(dial, DIAL_FAILED, UNLIMITED);
}

/* If the socket cannot be parked, finish_if_unparked steps in before anyone can look. */
static void rest(struct dial *dial, int64_t now_ns)
{
    dial->was_disturbed = true;
    dial->holds_wakeup_error = false;
    dial->answers_at_once = false;
    if (dial->is_held)
        leave_idle(dial);
    else
        parking_begin(&dial->parking, dial->fd, &dial->peer, now_ns, dial->wake_ns);
}

static void end_attempt(struct dial *dial, int error, int64_t now_ns)
{
    enum verdict verdict = call_end_attempt(&dial->call, error, NULL, now_ns);
    if (verdict == VERDICT_ACCEPT) {
        parking_end(&dial->parking, dial->fd);
        enter(dial, DIAL_CONNECTED, UNLIMITED);
    } else if (verdict == VERDICT_GIVE_UP)
        fail(dial);
    else {
        enter(dial, DIAL_WAITING, dial->call.retry.due_ns);
        rest(dial, now_ns);
    }
}

static void handshake_succeeded(struct dial *dial, int64_t now_ns)
{
    bool is_real = dial->call.retry.attempts == 0 || !socket_is_connected_to_itself(dial->fd);
    end_attempt(dial, is_real ? 0 : ECONNREFUSED, now_ns);
}

static void kernel_reported(struct dial *dial, int error, int64_t now_ns)
{
    /* Someone has read the error already, and believes that the connect is over. */
    if (error == 0)
        call_exempt(&dial->call, REASON_UNSEEN_WAIT);
    /* With a limit of the program's own, a time-out is that limit at work. */
    if (error == ETIMEDOUT && dial->limit_ns != UNLIMITED && dial->parking.backstop_ns == 0)
        call_limit(&dial->call, now_ns);
    end_attempt(dial, error != 0 ? error : last_error(dial), now_ns);
}

/* The last attempt's error stays in the socket, so that it arrives however the program asks. */
static void handshake_failed(struct dial *dial, int64_t now_ns)
{
    if (dial->is_held || !call_is_on_last_attempt(&dial->call, now_ns)) {
        kernel_reported(dial, socket_take_error(dial->fd), now_ns);
        return;
    }
    parking_end(&dial->parking, dial->fd);
    enter(dial, DIAL_FAILED, UNLIMITED);
}

/* A retry that the program's own limit cuts short says less than the failure before it. */
static void cut_attempt(struct dial *dial, int64_t now_ns)
{
    bool by_limit = now_ns >= dial->limit_ns && dial->call.retry.error != 0;
    end_attempt(dial, by_limit ? dial->call.retry.error : ETIMEDOUT, now_ns);
}

static void watch_handshake(struct dial *dial, int64_t now_ns)
{
    enum socket_state state = socket_state(dial->fd);
    if (state == SOCKET_CONNECTED)
        handshake_succeeded(dial, now_ns);
    else if (state != SOCKET_CONNECTING)
        handshake_failed(dial, now_ns);
    else if (now_ns >= dial->cut_ns)
        cut_attempt(dial, now_ns);
}

static void follow_connect(struct dial *dial, int result, int64_t now_ns)
{
    enter(dial, DIAL_CONNECTING, dial->cut_ns);
    dial->answers_at_once &= result != EINPROGRESS;
    if (result == EINPROGRESS)
        watch_handshake(dial, now_ns);
    else if (result == 0)
        handshake_succeeded(dial, now_ns);
    else
        kernel_reported(dial, result, now_ns);
}

static void make_attempt(struct dial *dial, int injected_error, int64_t now_ns)
{
    if (injected_error != 0) {
        dial->answers_at_once = false;
        end_attempt(dial, injected_error, now_ns);
        return;
    }
    if (dial->parking.is_parked || dial->holds_wakeup_error)
        leave_idle(dial);
    dial->holds_wakeup_error = false;
    dial->was_disturbed = true;
    dial->attempt_began_ns = now_ns;
    int result = tuning_restore(dial->fd, &dial->tuning)
                     ? socket_start_connect(dial->fd, dial->connect_by, &dial->peer)
                     : EADDRNOTAVAIL;
    follow_connect(dial, result, now_ns);
}

static void note_attempt_began(struct dial *dial, int64_t now_ns)
{
    call_begin_attempt(&dial->call, now_ns);
    dial->attempt_began_ns = now_ns;
    dial->cut_ns =
        smaller(capped_sum(now_ns, dial->call.retry.policy.attempt_timeout_ns), dial->limit_ns);
}

static void begin_attempt(struct dial *dial, int64_t now_ns)
{
    note_attempt_began(dial, now_ns);
    struct fault fault = call_draw_fault(&dial->call, now_ns);
    call_inject(&dial->call, &fault, now_ns);
    bool hangs = fault.failure == FAILURE_HANG;
    int64_t delay_ns = capped_sum(fault.latency_ns, hangs ? HANG_NS : 0);
    dial->delayed_failure = hangs ? ETIMEDOUT : fault.failure;
    if (delay_ns == 0) {
        make_attempt(dial, dial->delayed_failure, now_ns);
        return;
    }
    enter(dial, DIAL_DELAYED, smaller(capped_sum(now_ns, delay_ns), dial->cut_ns));
    rest(dial, now_ns);
}

static void end_rest(struct dial *dial, int64_t now_ns)
{
    if (dial->phase == DIAL_WAITING)
        begin_attempt(dial, now_ns);
    else if (now_ns >= dial->cut_ns && dial->wake_ns >= dial->cut_ns)
        cut_attempt(dial, now_ns);
    else
        make_attempt(dial, dial->delayed_failure, now_ns);
}

static bool rest_is_over(struct dial *dial, int64_t now_ns)
{
    if (dial->phase == DIAL_DELAYED)
        return now_ns >= dial->wake_ns;
    bool is_admitted = call_admit(&dial->call, now_ns);
    dial->wake_ns = dial->call.retry.due_ns;
    return is_admitted;
}

/* An idle socket would read as connected, so one that cannot park makes a last attempt at once. */
static void finish_if_unparked(struct dial *dial, int64_t now_ns)
{
    while (dial_is_resting(dial) && !dial->is_held && !dial->parking.is_parked &&
           !dial->holds_wakeup_error) {
        call_exempt(&dial->call, REASON_CANNOT_PARK);
        end_rest(dial, now_ns);
    }
}

static void give_up_unseen(struct dial *dial, int64_t now_ns)
{
    if (dial->call.retry.error == 0)
        dial->call.retry.error = ETIMEDOUT;
    call_give_up(&dial->call, REASON_UNSEEN_WAIT, now_ns);
    fail(dial);
}

/* The backstop leaves a time-out. A reset, or no error at all, is another's doing. */
static bool was_aborted_by_someone(struct dial *dial)
{
    if (!dial->parking.is_parked)
        return false;
    int error = socket_take_error(dial->fd);
    return error == 0 || error == ECONNRESET;
}

static void watch_rest(struct dial *dial, int64_t now_ns)
{
    enum socket_state state = socket_state(dial->fd);
    if (state == SOCKET_CONNECTED) {
        /* Another holder of the socket has connected it, and that connection is not ours to end. */
        dial_abandon(dial, now_ns);
        enter(dial, DIAL_CONNECTED, UNLIMITED);
    } else if (state != SOCKET_CONNECTING && was_aborted_by_someone(dial))
        give_up_unseen(dial, now_ns);
    else if (rest_is_over(dial, now_ns))
        end_rest(dial, now_ns);
    else if (dial->is_held)
        return;
    else if (state == SOCKET_CONNECTING)
        parking_set_backstop(&dial->parking, dial->fd, dial->wake_ns);
    else
        rest(dial, now_ns);
}

void dial_advance(struct dial *dial, int64_t now_ns)
{
    if (dial->phase == DIAL_CONNECTING)
        watch_handshake(dial, now_ns);
    else if (dial_is_resting(dial))
        watch_rest(dial, now_ns);
    finish_if_unparked(dial, now_ns);
}

bool dial_postpone(struct dial *dial, int64_t now_ns)
{
    return dial->phase == DIAL_WAITING && !rest_is_over(dial, now_ns) &&
           parking_lasts_until(&dial->parking, dial->wake_ns);
}

void dial_advance_for_reader(struct dial *dial, bool may_be_misled, int64_t now_ns)
{
    if (dial->is_held || dial_has_ended(dial))
        return;
    enum socket_state state = socket_state(dial->fd);
    bool has_failed = state == SOCKET_CLOSED && !dial->holds_wakeup_error;
    if (has_failed && dial->phase == DIAL_CONNECTING) {
        if (!call_is_on_last_attempt(&dial->call, now_ns))
            call_exempt(&dial->call, REASON_UNSEEN_WAIT);
    } else if (has_failed || (may_be_misled && state != SOCKET_CONNECTED))
        give_up_unseen(dial, now_ns);
    dial_advance(dial, now_ns);
}

void dial_review_limit(struct dial *dial)
{
    const struct parking *parking = &dial->parking;
    int user_timeout_ms = parking->is_borrowed[BORROWED_USER_TIMEOUT]
                              ? parking->programs_values[BORROWED_USER_TIMEOUT]
                              : kernel_option(dial->fd, IPPROTO_TCP, TCP_USER_TIMEOUT);
    dial->limit_ns =
        capped_sum(dial->call.retry.started_ns, tuning_patience_ns(&dial->tuning, user_timeout_ms));
    call_limit(&dial->call, dial->limit_ns);
}

static void open_call(struct dial *dial)
{
    dial->call.retry.circumstances.is_stream = true;
    call_open(&dial->call, (struct call_traits){0});
    dial_review_limit(dial);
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
    if (dial->first_failure_stands)
        call_exempt(&dial->call, REASON_UNSEEN_WAIT);
    note_attempt_began(dial, dial->call.retry.started_ns);
    /* The kernel applies the program's own limit to the program's own attempt. */
    if (dial->cut_ns == dial->limit_ns)
        dial->cut_ns = UNLIMITED;
    follow_connect(dial, result, now_ns);
    finish_if_unparked(dial, now_ns);
}

void dial_release(struct dial *dial, int64_t now_ns)
{
    if (!dial->is_held)
        return;
    dial->is_held = false;
    if (dial->phase == DIAL_FAILED)
        fail(dial);
    else if (dial_is_resting(dial))
        rest(dial, now_ns);
    finish_if_unparked(dial, now_ns);
}

void dial_wake_waiters(struct dial *dial)
{
    if (!dial->parking.is_parked)
        return;
    socket_abort(dial->fd);
    parking_end(&dial->parking, dial->fd);
    dial->holds_wakeup_error = true;
    dial->was_disturbed = true;
}

void dial_set_backstop(struct dial *dial)
{
    if (dial->phase != DIAL_CONNECTING || dial->cut_ns == UNLIMITED)
        return;
    dial->parking.since_ns = dial->attempt_began_ns;
    parking_set_backstop(&dial->parking, dial->fd, dial->cut_ns);
}

int dial_take_error(struct dial *dial, int64_t now_ns)
{
    int error = socket_take_error(dial->fd);
    if (dial->call.is_open)
        call_end_attempt(&dial->call, error != 0 ? error : last_error(dial), NULL, now_ns);
    return dial->call.retry.error != 0 || error == 0 ? last_error(dial) : error;
}

int dial_take_result(struct dial *dial, int64_t now_ns)
{
    if (dial->phase == DIAL_FAILED) {
        int error = dial_take_error(dial, now_ns);
        if (socket_state(dial->fd) == SOCKET_CLOSED)
            socket_disconnect(dial->fd);
        return error;
    }
    /* The kernel marks a socket as connected only when a connect has seen it so. */
    int result = socket_start_connect(dial->fd, NULL, &dial->peer);
    return result == EISCONN ? 0 : result;
}

/* Another holder of the socket may yet ask for its error, so one that we read is put back. */
static void count_unread_failure(struct dial *dial, int64_t now_ns)
{
    if (dial->call.retry.error != 0) {
        call_end_attempt(&dial->call, dial->call.retry.error, NULL, now_ns);
        return;
    }
    dial_take_error(dial, now_ns);
    parking_fail_socket(&dial->parking, dial->fd, &dial->peer);
}

void dial_abandon(struct dial *dial, int64_t now_ns)
{
    if (dial->phase == DIAL_CONNECTING && socket_state(dial->fd) == SOCKET_CONNECTED)
        call_end_attempt(&dial->call, 0, NULL, now_ns);
    else if (dial->phase == DIAL_FAILED && dial->call.is_open)
        count_unread_failure(dial, now_ns);
    call_abandon(&dial->call, now_ns);
    parking_end(&dial->parking, dial->fd);
}
