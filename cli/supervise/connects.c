#include "cli/supervise/connects.h"

#include "cli/common/message.h"
#include "cli/supervise/caller.h"
#include "cli/supervise/confinement.h"
#include "cli/supervise/lookup.h"
#include "cli/supervise/loop.h"
#include "cli/supervise/resolver.h"
#include "cli/supervise/tcp.h"
#include "cli/supervise/unix.h"
#include "shim/core/dial.h"
#include "shim/core/known_names.h"
#include "shim/core/moves.h"
#include "shim/core/process.h"
#include "shim/core/slow_path.h"
#include "shim/core/stand_ins.h"
#include "shim/os/clock.h"
#include "shim/os/kernel.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The kernel sends a second SYN after this long. */
#define SILENCE_NS SECOND

/* How long a signal handler may run before its restarted call counts as a new one. */
#define RESTART_GRACE_NS (2 * SECOND)
#define REPLAY_GRACE_NS (100 * MILLISECOND)
#define SHORTEST_CROWD_LOOK_NS (250 * MILLISECOND)

enum {
    BUCKETS = 4096
};

enum state {
    HELD,     /* the caller waits for our answer */
    RELEASED, /* Go waits for an event */
    /* In these two it is kept for a while, because the kernel may restart the call. */
    INTERRUPTED,
    ANSWERED
};

struct connect {
    struct task task;
    struct connect *next; /* in its bucket */
    struct request request;
    struct callers_socket socket;
    int fd; /* borrowed for a visit, and kept while a held call waits for an event */
    struct dial *dial;
    struct program program;
    bool is_nonblocking;
    bool is_go;
    int64_t patience_ends_ns; /* by SO_SNDTIMEO */

    enum state state;
    int64_t seen_ns; /* when the program was last known to wait */
    bool was_interrupted;
    int answer; /* once ANSWERED */
};

static struct connect *buckets[BUCKETS];

/* Sockets that an answer of ours left idle. A signal can overtake it even once it is taken. */
static uint64_t left_idle[BUCKETS];

static void note_left_idle(uint64_t identity)
{
    left_idle[identity % BUCKETS] = identity;
}

static struct connect **place_of(uint64_t identity)
{
    struct connect **place = &buckets[identity % BUCKETS];
    while (*place && (*place)->socket.identity != identity)
        place = &(*place)->next;
    return place;
}

static bool is_unix(const struct request *request)
{
    return request->address.inet.any.sa_family == AF_UNIX;
}

/* Before the program goes on, so that its own close is the socket's last. */
static void return_socket(struct connect *connect)
{
    task_close(&connect->fd);
    dial_use_descriptor(connect->dial, -1);
}

static void use_socket(struct connect *connect, int fd)
{
    if (fd != connect->fd)
        return_socket(connect);
    connect->fd = fd;
    dial_use_descriptor(connect->dial, fd);
    unix_probing_thread = connect->request.thread;
}

/* False if the program has closed it. */
static bool borrow_socket(struct connect *connect)
{
    use_socket(connect, connect->fd >= 0 ? connect->fd : caller_borrow_again(&connect->socket));
    return connect->fd >= 0;
}

static void forget(struct connect *connect)
{
    call_abandon(dial_call(connect->dial), connect->seen_ns);
    return_socket(connect);
    task_wake_at(&connect->task, UNLIMITED);
    *place_of(connect->socket.identity) = connect->next;
    dial_free(connect->dial);
    free(connect);
}

/*
 * The program finds a success as it would have: by a wait, or by its own connect, which joins our
 * handshake. Unlike a 0 from us, neither is lost if a signal restarts the call just then. Go needs
 * no such care, and a 0 spares it a second stop.
 */
static int answer_for_success(const struct request *request, bool is_nonblocking, bool is_go)
{
    return is_go ? 0 : is_nonblocking && !is_unix(request) ? EINPROGRESS : ANSWER_BY_KERNEL;
}

/* When a handshake that gets no answer is left to the program, as the kernel would have left it. */
static int64_t hand_back_ns(const struct connect *connect)
{
    if (!connect->is_nonblocking)
        return connect->patience_ends_ns;
    const struct retry *retry = &dial_call(connect->dial)->retry;
    bool is_last = retry->exemption != REASON_NONE || retry->attempts + 1 >= retry->policy.attempts;
    return larger(is_last ? 0 : retry_deadline_ns(retry),
                  capped_sum(dial_silent_since_ns(connect->dial), SILENCE_NS));
}

/*
 * A restarted call must not get a new deadline, so where signals are about, a failure is kept to be
 * given once more.
 */
static void deliver(struct connect *connect, int answer, int64_t now_ns)
{
    return_socket(connect);
    note_left_idle(connect->socket.identity);
    bool may_be_lost = !request_answer(&connect->request, answer) || connect->was_interrupted;
    if (!may_be_lost || answer <= 0 || answer == EINPROGRESS) {
        forget(connect);
        return;
    }
    connect->state = ANSWERED;
    connect->answer = answer;
    connect->was_interrupted = false;
    task_wake_at(&connect->task, now_ns + REPLAY_GRACE_NS);
}

/* Go's poller watches the socket for us: any event brings it here for SO_ERROR. */
static void leave_to_go(struct connect *connect, int64_t now_ns)
{
    connect->state = RELEASED;
    connect->seen_ns = now_ns;
    return_socket(connect);
    /* Only a look shows that Go has closed it. In a crowd, there are a thousand a second in all. */
    int64_t interval_ns = dial_call(connect->dial)->is_put_off ? SHORTEST_CROWD_LOOK_NS : SECOND;
    dial_set_timer(connect->dial, &connect->task.timer,
                   now_ns + larger(interval_ns, dial_count * MILLISECOND));
}

/* For a caller that is in connect: answers it, or has it wait. */
static void answer_so_far(struct connect *connect, int64_t now_ns)
{
    struct dial *dial = connect->dial;
    /* We hear of an interruption only afterwards, so the socket must always be fit to be seen. */
    if (dial_status(dial).outcome == DIAL_UNDER_WAY && !is_unix(&connect->request))
        dial_release(dial, now_ns);
    struct dial_status status = dial_status(dial);
    connect->seen_ns = now_ns;
    if (status.outcome == DIAL_CONNECTED)
        deliver(connect,
                answer_for_success(&connect->request, connect->is_nonblocking, connect->is_go),
                now_ns);
    else if (status.outcome == DIAL_FAILED)
        deliver(connect, dial_take_result(dial, now_ns), now_ns);
    else if (connect->is_go) {
        leave_to_go(connect, now_ns);
        request_answer(&connect->request, EINPROGRESS);
    } else if (now_ns >= hand_back_ns(connect)) {
        dial_abandon(dial, now_ns);
        deliver(connect, EINPROGRESS, now_ns);
    } else {
        connect->state = HELD;
        if (status.events && caller_can_spare(connect->fd))
            task_watch(&connect->task, connect->fd, status.events);
        else /* an event then waits for the next look */
            return_socket(connect);
        task_wake_at(&connect->task, smaller(smaller(status.wake_ns, hand_back_ns(connect)),
                                             now_ns + LOOK_INTERVAL_NS));
    }
}

/*
 * A program that was told EINTR may be waiting on the socket, and would take our next disconnect
 * for an outcome. So we leave it alone: with its own options back, a parked socket is refused.
 */
static void suspend(struct connect *connect, int64_t now_ns)
{
    if (socket_state(connect->fd) == SOCKET_CONNECTED)
        dial_advance(connect->dial, now_ns);
    dial_lend_options(connect->dial);
    return_socket(connect);
    connect->state = INTERRUPTED;
    task_wake_at(&connect->task, now_ns + RESTART_GRACE_NS);
}

/* The program has given up on its call, and may yet wait on the socket or ask for its error. */
static void abandon_interrupted(struct connect *connect, int64_t now_ns)
{
    if (borrow_socket(connect) && !is_unix(&connect->request) &&
        dial_status(connect->dial).outcome != DIAL_CONNECTED) {
        dial_abandon(connect->dial, now_ns);
        if (dial_status(connect->dial).outcome != DIAL_CONNECTED)
            tcp_leave_failed(connect->fd);
    }
    forget(connect);
}

static void follow_name(struct connect *connect, int64_t now_ns)
{
    const struct call *call = dial_call(connect->dial);
    if (dial_is_waiting(connect->dial) && moves_claim_lookup(call, now_ns) &&
        confinement_shares_names(connect->socket.pid))
        lookup_again(&call->retry.destination, now_ns);
    moves_apply(connect->dial);
}

static void run(struct task *task, int64_t now_ns)
{
    struct connect *connect = (struct connect *)task;
    if (connect->state == INTERRUPTED)
        abandon_interrupted(connect, now_ns);
    else if (connect->state == ANSWERED)
        forget(connect);
    else if (!borrow_socket(connect)) {
        if (connect->state == HELD) /* another thread has closed it */
            request_answer(&connect->request, EBADF);
        forget(connect);
    } else if (connect->state == HELD && !request_is_waiting(&connect->request))
        suspend(connect, now_ns);
    else {
        follow_name(connect, now_ns);
        dial_advance(connect->dial, now_ns);
        if (connect->state == HELD)
            answer_so_far(connect, now_ns);
        else if (dial_status(connect->dial).outcome == DIAL_CONNECTED) {
            tcp_wake_writers(connect->fd);
            forget(connect);
        } else
            leave_to_go(connect, now_ns);
    }
}

static void answer_at_once(const struct request *request, int fd, int answer)
{
    close(fd);
    request_answer(request, answer);
}

static bool caller_is_still_held(const struct connect *connect)
{
    return connect->state == HELD && request_is_waiting(&connect->request);
}

/* The kernel restarts a call after a handler with SA_RESTART, as all of Go's are. */
static void continue_call(struct connect *connect, const struct request *request, int fd)
{
    int64_t now_ns = clock_now_ns();
    if (caller_is_still_held(connect)) {
        /* Another thread is connecting the same socket, and the kernel knows what to tell it. */
        answer_at_once(request, fd, ANSWER_BY_KERNEL);
        return;
    }
    connect->request = *request;
    connect->socket.fd = request->fd;
    use_socket(connect, fd);
    if (connect->state == ANSWERED) {
        deliver(connect, connect->answer, now_ns);
        return;
    }
    if (connect->state == INTERRUPTED)
        dial_reclaim_options(connect->dial, NULL);
    connect->was_interrupted = true;
    dial_advance(connect->dial, now_ns);
    answer_so_far(connect, now_ns);
}

/* `first_result` is NULL if no attempt has been made. */
static void open_dial(struct connect *connect, const struct destination *destination,
                      const struct tuning *tuning, const int *first_result)
{
    const struct request *request = &connect->request;
    connect->dial = dial_new(&(struct dial_request){
        .fd = connect->fd,
        .peer = &request->address.inet.any,
        .length = request->length,
        .tuning = *tuning,
        .connect_by = is_unix(request) ? unix_probe : NULL,
        .caller = CALLER_BLOCKED,
    });
    if (!connect->dial)
        err(EXIT_FAILURE, "--supervise");
    struct call *call = dial_call(connect->dial);
    int64_t now_ns = call->retry.started_ns = clock_now_ns();
    call->retry.destination = *destination;
    call->program = &connect->program;
    call->pid = connect->socket.pid;
    call->thread = (uintptr_t)(connect->is_go ? connect->socket.pid : request->thread);
    call->name_hint = known_names_hint;
    connect->task.run = run;
    connect->socket.identity = socket_identity(connect->fd);
    connect->patience_ends_ns =
        connect->is_nonblocking || is_unix(request)
            ? UNLIMITED
            : capped_sum(now_ns, socket_timeout_ns(connect->fd, SO_SNDTIMEO));
    *place_of(connect->socket.identity) = connect;
    use_socket(connect, connect->fd);
    if (first_result)
        dial_adopt(connect->dial, *first_result, now_ns);
    else
        dial_start(connect->dial, now_ns);
    answer_so_far(connect, now_ns);
}

/* Returns an answer, or ANSWER_NOT_YET once a dial has taken the call and the socket over. */
static int start(const struct request *request, struct destination *destination, int fd)
{
    struct tuning tuning = {0};
    if (is_unix(request) ? !unix_is_ours_to_hold(request, destination, fd)
                         : !tcp_is_unconnected(fd, &tuning))
        return ANSWER_BY_KERNEL;
    const struct caller *caller = caller_of(request->thread);
    bool is_nonblocking = socket_is_nonblocking(fd);
    bool is_go =
        is_nonblocking && !is_unix(request) && caller_is_in_go(caller, request->instruction);
    if (!is_unix(request)) {
        resolver_name_destination(destination);
        lookups_note_next_call(caller->pid);
        /* A goroutine may change threads between two dials. */
        stand_ins_note_connect(destination, (uintptr_t)(is_go ? caller->pid : request->thread),
                               stopwatch_start());
    }

    /* The healthy path asks the socket no more than it must, and takes no lock. */
    bool is_plain = !is_unix(request) && !slow_path_may_apply(CALL_CONNECT) &&
                    !(slow_path_reasons & (SLOW_PATH_OBSERVED | SLOW_PATH_READINESS));
    int result = is_plain
                     ? socket_start_connect(fd, NULL, &request->address.inet.any, request->length)
                     : ANSWER_BY_KERNEL;
    if (result == EINPROGRESS && socket_state(fd) == SOCKET_CONNECTED) {
        call_note_plain_success(call_tally_for(destination));
        return answer_for_success(request, is_nonblocking, is_go);
    }
    if (!is_unix(request) && !socket_is_plain_tcp(fd))
        return result == EINPROGRESS ? answer_for_success(request, is_nonblocking, false) : result;

    struct connect *connect = resized(NULL, 1, sizeof *connect);
    *connect = (struct connect){
        .request = *request,
        .socket = {caller->pid, request->fd, 0},
        .fd = fd,
        .program = caller->program,
        .is_nonblocking = is_nonblocking,
        .is_go = is_go,
    };
    lock_enter();
    open_dial(connect, destination, &tuning, is_plain ? &result : NULL);
    lock_leave();
    return ANSWER_NOT_YET;
}

static struct connect *find(int fd)
{
    return dials_exist() ? *place_of(socket_identity(fd)) : NULL;
}

void connects_serve(const struct request *request, struct destination *destination, int fd)
{
    struct connect *earlier = find(fd);
    if (earlier) {
        lock_enter();
        bool is_same = memcmp(&earlier->request.address, &request->address, request->length) == 0;
        bool is_busy = caller_is_still_held(earlier);
        if (is_same || is_busy)
            continue_call(earlier, request, fd);
        else {
            use_socket(earlier, dup(fd));
            dial_abandon(earlier->dial, clock_now_ns());
            forget(earlier);
        }
        lock_leave();
        if (is_same || is_busy)
            return;
    }
    if (is_unix(request))
        note_left_idle(socket_identity(fd));
    int answer = start(request, destination, fd);
    if (answer != ANSWER_NOT_YET)
        answer_at_once(request, fd, answer);
}

/*
 * Only Go's memory is safe to write: if a signal interrupts its call, the call is restarted. For
 * that, a failure is kept until Go has closed the socket.
 */
static void tell_go(struct connect *connect, const struct request *request, int fd)
{
    int64_t now_ns = clock_now_ns();
    use_socket(connect, fd);
    dial_advance(connect->dial, now_ns);
    enum dial_outcome outcome = dial_status(connect->dial).outcome;
    if (outcome == DIAL_CONNECTED) {
        forget(connect);
        request_answer(request, ANSWER_BY_KERNEL);
        return;
    }
    int error = outcome == DIAL_FAILED ? dial_take_error(connect->dial, now_ns) : EINPROGRESS;
    leave_to_go(connect, now_ns);
    bool is_written = request_is_waiting(request) &&
                      caller_write(request->thread, request->buffer, &error, sizeof error) > 0;
    request_answer(request, is_written ? 0 : EFAULT);
}

/*
 * After EINTR, a program waits until the socket is writable and then reads its error. If we never
 * saw the connect, or had just ended an attempt, the socket is idle and would pass both tests.
 */
void connects_serve_error_reader(const struct request *request, int fd)
{
    struct connect *connect = find(fd);
    if (connect) {
        lock_enter();
        bool is_for_go = connect->state == RELEASED;
        if (is_for_go)
            tell_go(connect, request, fd);
        else if (!caller_is_still_held(connect))
            abandon_interrupted(connect, clock_now_ns());
        lock_leave();
        if (is_for_go)
            return;
    }
    int answer = ANSWER_BY_KERNEL;
    uint64_t identity = socket_identity(fd);
    bool is_in_doubt = request_may_have_been_lost() || left_idle[identity % BUCKETS] == identity;
    if (is_in_doubt && tcp_would_pass_for_connected(fd) && !tcp_leave_failed(fd))
        answer = ECONNABORTED;
    answer_at_once(request, fd, answer);
}

void connects_drop_departed(int64_t now_ns)
{
    for (size_t bucket = 0; bucket < BUCKETS; bucket++)
        for (struct connect *connect = buckets[bucket], *next; connect; connect = next) {
            next = connect->next;
            bool is_awaited = connect->state == RELEASED || caller_is_still_held(connect);
            int fd = is_awaited ? caller_borrow_again(&connect->socket) : -1;
            if (fd >= 0)
                close(fd);
            else if (connect->state != HELD || !is_awaited)
                abandon_interrupted(connect, now_ns);
        }
}
