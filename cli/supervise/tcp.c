/* A TCP connect is made by us, on the program's own socket. */
#include "cli/supervise/caller.h"
#include "cli/supervise/held.h"
#include "shim/core/process.h"
#include "shim/core/slow_path.h"
#include "shim/core/stand_ins.h"
#include "shim/core/statistics.h"
#include "shim/os/clock.h"
#include "shim/os/kernel.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <unistd.h>

/* The kernel sends a second SYN after this long. */
#define SILENCE_NS SECOND

/* An earlier attempt leaves a port and a segment size that only look like the program's choice. */
static bool is_fresh_tcp(int fd)
{
    struct tcp_info info;
    return kernel_getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, sizeof info) &&
           info.tcpi_state == TCP_CLOSE && info.tcpi_pmtu == 0;
}

/* We did not see the program's setsockopt calls, so we compare with an untouched socket. */
static void read_tuning(int fd, struct tuning *tuning)
{
    static int untouched[TUNED_OPTION_COUNT];
    static bool is_known;
    if (!is_known) {
        int fresh = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        for (enum tuned_option option = 0; option < TUNED_OPTION_COUNT; option++)
            untouched[option] = tuning_read_option(fresh, option);
        is_known = close(fresh) == 0;
    }
    for (enum tuned_option option = 0; option < TUNED_OPTION_COUNT; option++) {
        int value = tuning_read_option(fd, option);
        tuning->options[option] = value == untouched[option] ? 0 : value;
    }
    tuning->bound_port = tuning_read_port(fd);
}

/*
 * The program finds the outcome as it would have: by a wait, or by its own connect, which joins
 * our handshake. Unlike a 0 from us, neither is lost if a signal restarts the call just then.
 */
static int leave_to_program(const struct held *held)
{
    return held->is_nonblocking && !held->destination.is_unix ? EINPROGRESS : ANSWER_BY_KERNEL;
}

/* When a handshake that gets no answer is left to the program, as the kernel would have left it. */
static int64_t hand_back_ns(const struct held *held)
{
    if (!held->is_nonblocking)
        return held->patience_ends_ns;
    const struct retry *retry = &dial_call(held->dial)->retry;
    bool is_last = retry->exemption != REASON_NONE || retry->attempts + 1 >= retry->policy.attempts;
    return larger(is_last ? 0 : retry_deadline_ns(retry),
                  capped_sum(dial_silent_since_ns(held->dial), SILENCE_NS));
}

static int answer_so_far(struct held *held, int64_t now_ns)
{
    struct dial *dial = held->dial;
    /* We hear of an interruption only afterwards, so the socket must always be fit to be seen. */
    if (dial_status(dial).outcome == DIAL_UNDER_WAY && !held->destination.is_unix)
        dial_release(dial, now_ns);
    struct dial_status status = dial_status(dial);
    if (status.outcome == DIAL_CONNECTED)
        return leave_to_program(held);
    if (status.outcome == DIAL_FAILED)
        return dial_take_result(dial, now_ns);
    if (now_ns >= hand_back_ns(held)) {
        dial_abandon(dial, now_ns);
        return EINPROGRESS;
    }
    held->wake_ns = smaller(status.wake_ns, hand_back_ns(held));
    return ANSWER_NOT_YET;
}

/* `first_result` is NULL if no attempt has been made. */
static int open_dial(struct held *held, const struct tuning *tuning, const int *first_result)
{
    bool is_unix = held->destination.is_unix;
    caller_read_names(held->request.thread, &held->program);
    lock_enter();
    held->dial = dial_new(
        &(struct dial_request){held->fd, &held->request.address.inet.any, held->request.length,
                               *tuning, is_unix ? unix_probe : NULL, .caller = CALLER_BLOCKED});
    if (!held->dial) {
        lock_leave();
        return ANSWER_BY_KERNEL;
    }
    struct call *call = dial_call(held->dial);
    call->program = &held->program;
    call->retry.circumstances.lookups_unseen = true;
    call->retry.circumstances.has_next_address = failover_twin_listens(&held->destination);
    int64_t now_ns = call->retry.started_ns = clock_now_ns();
    held->patience_ends_ns = held->is_nonblocking || is_unix
                                 ? UNLIMITED
                                 : capped_sum(now_ns, socket_timeout_ns(held->fd, SO_SNDTIMEO));
    unix_probed = held;
    if (first_result)
        dial_adopt(held->dial, *first_result, now_ns);
    else
        dial_start(held->dial, now_ns);
    int answer = answer_so_far(held, now_ns);
    lock_leave();
    return answer;
}

int held_start(struct held *held)
{
    struct tuning tuning = {0};
    held->is_nonblocking = socket_is_nonblocking(held->fd);
    if (held->destination.is_unix)
        return unix_is_ours_to_hold(held) ? open_dial(held, &tuning, NULL) : ANSWER_BY_KERNEL;
    if (is_fresh_tcp(held->fd))
        read_tuning(held->fd, &tuning);
    else if (socket_state(held->fd) != SOCKET_CLOSED)
        return ANSWER_BY_KERNEL;
    if (slow_path_may_apply(CALL_CONNECT) || slow_path_sees_successes())
        return socket_is_plain_tcp(held->fd) ? open_dial(held, &tuning, NULL) : ANSWER_BY_KERNEL;

    /* The healthy path asks the socket no more than it must, and takes no lock. */
    int result =
        socket_start_connect(held->fd, NULL, &held->request.address.inet.any, held->request.length);
    if (result == EINPROGRESS && socket_state(held->fd) == SOCKET_CONNECTED) {
        call_note_plain_success(counts_row_for(&statistics, &held->destination),
                                destination_key(&held->destination));
        return leave_to_program(held);
    }
    if (socket_is_plain_tcp(held->fd))
        return open_dial(held, &tuning, &result);
    return result == EINPROGRESS ? leave_to_program(held) : result;
}

int held_advance(struct held *held, int64_t now_ns)
{
    unix_probed = held;
    dial_advance(held->dial, now_ns);
    return answer_so_far(held, now_ns);
}

/*
 * A program that was told EINTR may be waiting on the socket, and would take our next disconnect
 * for an outcome. So we leave it alone: with its own options back, a parked socket is refused.
 */
void held_suspend(struct held *held, int64_t now_ns)
{
    if (socket_state(held->fd) == SOCKET_CONNECTED)
        dial_abandon(held->dial, now_ns);
    else
        dial_lend_options(held->dial);
}

void held_resume(struct held *held)
{
    dial_reclaim_options(held->dial, NULL);
}
