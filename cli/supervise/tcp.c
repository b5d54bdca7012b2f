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
    return held->is_nonblocking ? EINPROGRESS : ANSWER_BY_KERNEL;
}

/* When a handshake that gets no answer is left to the program, as the kernel would have left it. */
static int64_t hand_back_ns(const struct held *held)
{
    const struct dial *dial = &held->dial;
    if (!held->is_nonblocking)
        return held->patience_ends_ns;
    if (dial->phase != DIAL_CONNECTING || dial->cut_ns != UNLIMITED)
        return UNLIMITED;
    const struct retry *retry = &dial->call.retry;
    bool is_last = retry->exemption != REASON_NONE || retry->attempts + 1 >= retry->policy.attempts;
    return larger(is_last ? 0 : retry_deadline_ns(retry), dial->attempt_began_ns + SILENCE_NS);
}

static int answer_so_far(struct held *held, int64_t now_ns)
{
    struct dial *dial = &held->dial;
    /* We hear of an interruption only afterwards, so the socket must always be fit to be seen. */
    if (!dial_has_ended(dial))
        dial_release(dial, now_ns);
    if (dial->phase == DIAL_CONNECTED)
        return leave_to_program(held);
    if (dial->phase == DIAL_FAILED)
        return dial_take_result(dial, now_ns);
    if (now_ns >= hand_back_ns(held)) {
        dial_abandon(dial, now_ns);
        return EINPROGRESS;
    }
    held->wake_ns = smaller(dial->wake_ns, hand_back_ns(held));
    return ANSWER_NOT_YET;
}

/* `first_result` is NULL if no attempt has been made. */
static int open_dial(struct held *held, const int *first_result)
{
    struct dial *dial = &held->dial;
    struct retry *retry = &dial->call.retry;
    caller_read_names(held->request.thread, &held->program);
    retry->circumstances.lookups_unseen = true;
    retry->circumstances.has_next_address = failover_twin_listens(&retry->destination);
    dial->is_held = true;
    lock_enter();
    int64_t now_ns = retry->started_ns = clock_now_ns();
    held->patience_ends_ns = held->is_nonblocking
                                 ? UNLIMITED
                                 : capped_sum(now_ns, socket_timeout_ns(dial->fd, SO_SNDTIMEO));
    if (first_result)
        dial_adopt(dial, *first_result, now_ns);
    else
        dial_start(dial, now_ns);
    int answer = answer_so_far(held, now_ns);
    lock_leave();
    return answer;
}

/* The healthy path asks the socket no more than it must, and takes no lock. */
static int try_plainly(struct held *held)
{
    struct dial *dial = &held->dial;
    const struct destination *destination = &dial->call.retry.destination;
    int result = held->is_nonblocking
                     ? kernel_connect(dial->fd, &dial->peer.any, held->request.length)
                     : socket_start_connect(dial->fd, NULL, &dial->peer);
    if (result == EINPROGRESS && socket_state(dial->fd) == SOCKET_CONNECTED) {
        call_note_plain_success(counts_row_for(&statistics, destination),
                                destination_key(destination));
        return leave_to_program(held);
    }
    if (socket_is_plain_tcp(dial->fd))
        return open_dial(held, &result);
    return result == EINPROGRESS ? leave_to_program(held) : result;
}

static int start(struct held *held)
{
    struct dial *dial = &held->dial;
    if (is_fresh_tcp(dial->fd))
        read_tuning(dial->fd, &dial->tuning);
    else if (socket_state(dial->fd) != SOCKET_CLOSED)
        return ANSWER_BY_KERNEL;
    dial->peer = held->request.address.inet;
    held->is_nonblocking = socket_is_nonblocking(dial->fd);
    if (!slow_path_may_apply(CALL_CONNECT) && !slow_path_sees_successes())
        return try_plainly(held);
    return socket_is_plain_tcp(dial->fd) ? open_dial(held, NULL) : ANSWER_BY_KERNEL;
}

static int advance(struct held *held, int64_t now_ns)
{
    dial_advance(&held->dial, now_ns);
    return answer_so_far(held, now_ns);
}

/*
 * A program that was told EINTR may be waiting on the socket, and would take our next disconnect
 * for an outcome. So we leave it alone: with its own options back, a parked socket is refused.
 */
static void suspend(struct held *held, int64_t now_ns)
{
    struct dial *dial = &held->dial;
    if (socket_state(dial->fd) == SOCKET_CONNECTED)
        dial_abandon(dial, now_ns);
    else
        parking_lend_options(&dial->parking, dial->fd);
}

static void resume(struct held *held)
{
    parking_reclaim_options(&held->dial.parking, held->dial.fd);
}

const struct transport tcp_transport = {start, advance, suspend, resume};
