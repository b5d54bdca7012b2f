#include "shim/fd/blocking.h"

#include "shim/core/process.h"
#include "shim/core/statistics.h"
#include "shim/os/clock.h"
#include "shim/os/signals.h"
#include "shim/os/socket.h"

#include <errno.h>

struct loop {
    struct blocking_call *blocking;
    uint64_t identity;
    enum restart restart;
    sigset_t program_mask;
    int attempts_errno;
};

static bool socket_is_the_same(const struct loop *loop)
{
    return loop->blocking->fd < 0 || socket_identity(loop->blocking->fd) == loop->identity;
}

/* Called and left with the lock held. Signals stay held in between. */
static bool sleep_until(struct loop *loop, int64_t end_ns)
{
    lock_leave();
    bool has_slept = signals_sleep_until(end_ns, &loop->program_mask, loop->restart);
    lock_enter();
    loop->blocking->was_interrupted |= !has_slept;
    return has_slept;
}

/* The attempt itself runs as the bare call would: without the lock, under the program's mask. */
static int make_attempt(struct loop *loop)
{
    struct blocking_call *blocking = loop->blocking;
    int64_t now_ns = clock_now_ns();
    call_begin_attempt(&blocking->call, now_ns);
    struct fault fault = call_draw_fault(&blocking->call, now_ns);
    call_inject(&blocking->call, &fault, now_ns);
    if (fault.latency_ns > 0)
        sleep_until(loop, capped_sum(now_ns, fault.latency_ns));
    lock_leave();
    signals_release(&loop->program_mask);
    errno = blocking->entry_errno;
    int error = blocking->attempt(blocking->context, &fault);
    loop->attempts_errno = errno;
    signals_hold(&loop->program_mask);
    lock_enter();
    return error;
}

static bool wait_for_turn(struct loop *loop)
{
    struct call *call = &loop->blocking->call;
    do {
        if (loop->blocking->was_interrupted || !sleep_until(loop, call->retry.due_ns))
            return false;
    } while (!call_admit(call, clock_now_ns()) && call->is_open);
    return call->is_open && socket_is_the_same(loop);
}

static void count_strike(struct call *call, struct strike *strike)
{
    if (strike->fault.failure != 0 || strike->fault.latency_ns != 0 || strike->bytes != 0)
        call->row = statistics_row_for_struck_send(call->row, &call->retry.destination,
                                                   call->retry.attempts + 1);
    call_inject(call, &strike->fault, clock_now_ns());
    call->row->counts[COUNT_BYTES] += strike->bytes;
    *strike = (struct strike){.is_for_caller = true};
}

static enum verdict judge(struct blocking_call *blocking, int error)
{
    if (blocking->strike)
        count_strike(&blocking->call, blocking->strike);
    enum verdict verdict = call_end_attempt(&blocking->call, error,
                                            error == 0 ? blocking->answer : NULL, clock_now_ns());
    if (error == 0 && verdict != VERDICT_ACCEPT) {
        /* Freeing takes the allocator's lock, whose holder may be waiting for ours. */
        lock_leave();
        blocking->discard(blocking->context);
        lock_enter();
    }
    return verdict;
}

static int retry(struct loop *loop, int error)
{
    struct call *call = &loop->blocking->call;
    if (error == ATTEMPT_NOT_MADE)
        error = make_attempt(loop);
    else
        call_begin_attempt(call, call->retry.started_ns);
    while (error != ATTEMPT_VOID && judge(loop->blocking, error) == VERDICT_RETRY &&
           wait_for_turn(loop))
        error = make_attempt(loop);
    (error == ATTEMPT_VOID ? call_void : call_abandon)(call, clock_now_ns());
    return error == ATTEMPT_VOID ? error : call->retry.error;
}

static void open_call(struct loop *loop)
{
    struct blocking_call *blocking = loop->blocking;
    call_open(&blocking->call, blocking->traits);
    if (blocking->fd < 0)
        return;
    int64_t timeout_ns =
        blocking->traits.is_nonblocking ? UNLIMITED : socket_timeout_ns(blocking->fd, SO_SNDTIMEO);
    call_limit(&blocking->call, capped_sum(blocking->call.retry.started_ns, timeout_ns));
    loop->identity = socket_identity(blocking->fd);
    loop->restart = timeout_ns == UNLIMITED ? RESTART_AS_HANDLER_ASKS : RESTART_NEVER;
}

int blocking_run(struct blocking_call *blocking, int error)
{
    struct loop loop = {.blocking = blocking, .attempts_errno = errno};
    signals_hold(&loop.program_mask);
    bool is_ours = lock_enter();
    if (is_ours) {
        open_call(&loop);
        error = retry(&loop, error);
        lock_leave();
    }
    signals_release(&loop.program_mask);
    errno = loop.attempts_errno;
    return error == ATTEMPT_NOT_MADE ? blocking->attempt(blocking->context, &(struct fault){0})
                                     : error;
}
