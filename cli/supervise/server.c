#include "cli/supervise/server.h"

#include "cli/common/message.h"
#include "cli/supervise/caller.h"
#include "cli/supervise/confinement.h"
#include "cli/supervise/held.h"
#include "shim/core/process.h"
#include "shim/core/runtime.h"
#include "shim/core/shared_state.h"
#include "shim/os/clock.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Nothing tells us that a caller has left, so we look this often. */
#define LOOK_INTERVAL_NS (250 * MILLISECOND)

/* How long a signal handler may run before its restarted call counts as a new one. */
#define RESTART_GRACE_NS (2 * SECOND)
#define REPLAY_GRACE_NS (100 * MILLISECOND)

enum {
    CALLS_IN_A_TURN = 8
};

enum {
    WATCHED_LISTENER,
    WATCHED_END,
    FIRST_WATCHED_SOCKET
};

static struct held **calls;
static struct pollfd *watched; /* in step with `calls`, from FIRST_WATCHED_SOCKET */
static size_t call_count;

static void make_room(void)
{
    static size_t capacity;
    if (call_count < capacity)
        return;
    capacity = 2 * capacity + 16;
    calls = resized(calls, capacity, sizeof(struct held *));
    watched = resized(watched, FIRST_WATCHED_SOCKET + capacity, sizeof *watched);
}

/* Before the program goes on, so that its own close is the socket's last. */
static void return_socket(struct held *held)
{
    if (held->fd >= 0)
        close(held->fd);
    held->fd = -1;
    if (held->dial)
        dial_use_descriptor(held->dial, -1);
}

/*
 * A signal can overtake our answer even after the kernel has taken it. The restarted call must not
 * get a new deadline, so where signals are about, a failure is kept to be given once more.
 */
static void deliver(struct held *held, int answer)
{
    return_socket(held);
    bool may_be_lost = !request_answer(&held->request, answer) || held->was_interrupted;
    bool is_kept = may_be_lost && held->dial && dial_call(held->dial)->retry.error != 0;
    held->state = HELD_ANSWERED;
    held->answer = answer;
    held->was_interrupted = false;
    held->wake_ns = is_kept ? clock_now_ns() + REPLAY_GRACE_NS : 0;
}

static void act_on(struct held *held, int answer)
{
    if (answer == ANSWER_NOT_YET)
        held->wake_ns = smaller(held->wake_ns, clock_now_ns() + LOOK_INTERVAL_NS);
    else
        deliver(held, answer);
}

static void suspend(struct held *held, int64_t now_ns)
{
    held_suspend(held, now_ns);
    return_socket(held);
    held->state = HELD_INTERRUPTED;
    held->wake_ns = dial_call(held->dial)->is_open ? now_ns + RESTART_GRACE_NS : 0;
}

static void resume(struct held *held)
{
    held_resume(held);
    held->state = HELD_WAITING;
    held->wake_ns = clock_now_ns();
}

static void advance(struct held *held, int64_t now_ns)
{
    if (request_is_waiting(&held->request))
        act_on(held, held_advance(held, now_ns));
    else
        suspend(held, now_ns);
}

static void forget(size_t index)
{
    struct held *held = calls[index];
    /* Only an interrupted call is still open, and it ended when its grace began. */
    call_abandon(dial_call(held->dial), held->wake_ns - RESTART_GRACE_NS);
    dial_free(held->dial);
    free(held);
    calls[index] = calls[--call_count];
    watched[FIRST_WATCHED_SOCKET + index].revents = 0;
}

static void serve_due_call(size_t index)
{
    struct held *held = calls[index];
    lock_enter();
    int64_t now_ns = clock_now_ns();
    if (held->state == HELD_WAITING)
        advance(held, now_ns);
    if (held->state != HELD_WAITING && now_ns >= held->wake_ns)
        forget(index);
    lock_leave();
}

/* A few at a time and in turn, so that a crowd keeps neither new calls nor its own last waiting. */
static void serve_due_calls(void)
{
    static size_t turn;
    int64_t now_ns = clock_now_ns();
    for (size_t left = call_count, served = 0; left > 0 && served < CALLS_IN_A_TURN; left--) {
        turn = (turn + 1) % call_count;
        if (now_ns >= calls[turn]->wake_ns || watched[FIRST_WATCHED_SOCKET + turn].revents) {
            serve_due_call(turn);
            served++;
        }
    }
}

void server_drop_departed(void)
{
    lock_enter();
    for (size_t i = call_count; i-- > 0;) {
        if (calls[i]->state == HELD_WAITING && !request_is_waiting(&calls[i]->request))
            suspend(calls[i], clock_now_ns());
        if (calls[i]->state != HELD_WAITING)
            forget(i);
    }
    lock_leave();
}

static struct held *find_earlier_call(const struct request *request, int fd)
{
    uint64_t identity = call_count > 0 ? socket_identity(fd) : 0;
    for (size_t i = 0; i < call_count; i++)
        if (calls[i]->socket_identity == identity && calls[i]->wake_ns != 0 &&
            memcmp(&calls[i]->request.address, &request->address, request->length) == 0)
            return calls[i];
    return NULL;
}

/* The kernel restarts a call after a handler with SA_RESTART, as Go's for preemption is. */
static void continue_call(struct held *held, const struct request *request, int fd)
{
    if (held->state == HELD_WAITING && request_is_waiting(&held->request)) {
        /* Another thread is connecting the same socket, and the kernel knows what to tell it. */
        close(fd);
        request_answer(request, ANSWER_BY_KERNEL);
        return;
    }
    return_socket(held);
    held->fd = fd;
    dial_use_descriptor(held->dial, fd);
    held->request = *request;
    if (held->state == HELD_ANSWERED) {
        deliver(held, held->answer);
        return;
    }
    if (held->state == HELD_INTERRUPTED)
        resume(held);
    held->was_interrupted = true;
}

static void start_call(const struct request *request, const struct destination *destination, int fd)
{
    struct held *held = resized(NULL, 1, sizeof *held);
    *held = (struct held){
        .request = *request,
        .destination = *destination,
        .fd = fd,
    };
    int answer = held_start(held);
    if (answer == ANSWER_NOT_YET || (held->dial && dial_call(held->dial)->retry.error != 0))
        held->socket_identity = socket_identity(fd);
    act_on(held, answer);
    if (held->state == HELD_ANSWERED && held->wake_ns == 0) {
        if (held->dial)
            dial_free(held->dial);
        free(held);
        return;
    }
    make_room();
    calls[call_count++] = held;
}

/* The caller's socket, if this is a call that we might retry; otherwise -1. */
static int borrow_socket(const struct request *request, struct destination *destination)
{
    destination_init(destination, CALL_CONNECT);
    if (!destination_set_sockaddr(destination, &request->address.inet.any, request->length) ||
        confinement_differs(request->thread))
        return -1;
    int fd = caller_borrow(request->thread, request->fd);
    /* Only while the caller waits are the address and the descriptor known to be its own. */
    if (fd < 0 || request_is_waiting(request))
        return fd;
    close(fd);
    return -1;
}

static void serve_new_request(void)
{
    struct request request;
    struct destination destination;
    if (!request_receive(&request))
        return;
    if (!request.is_connect)
        confinement_note_landlock(request.thread);
    runtime_do_chores();
    int fd = borrow_socket(&request, &destination);
    struct held *earlier = fd >= 0 ? find_earlier_call(&request, fd) : NULL;
    if (fd < 0)
        request_answer(&request, ANSWER_BY_KERNEL);
    else if (earlier)
        continue_call(earlier, &request, fd);
    else
        start_call(&request, &destination, fd);
    shared_state_flush_now_and_then(stopwatch_start());
}

/* Only a real handshake has events worth waking for. Returns when the next call is due. */
static int64_t watch_sockets(void)
{
    int64_t wake_ns = UNLIMITED;
    for (size_t i = 0; i < call_count; i++) {
        short events = dial_status(calls[i]->dial).events;
        watched[FIRST_WATCHED_SOCKET + i] = (struct pollfd){events ? calls[i]->fd : -1, events, 0};
        wake_ns = smaller(wake_ns, calls[i]->wake_ns);
    }
    return wake_ns;
}

/* Not epoll, which would hide from the scheduler that the caller is about to sleep. */
static void await_events(void)
{
    int64_t wake_ns = watch_sockets();
    int64_t wait_ns = wake_ns == UNLIMITED ? 0 : larger(wake_ns - clock_now_ns(), 0);
    struct timespec timeout = {wait_ns / SECOND, wait_ns % SECOND};
    ppoll(watched, FIRST_WATCHED_SOCKET + call_count, wake_ns == UNLIMITED ? NULL : &timeout, NULL);
}

void server_run_until_readable(int fd)
{
    make_room();
    watched[WATCHED_LISTENER] = (struct pollfd){request_listener(), POLLIN, 0};
    watched[WATCHED_END] = (struct pollfd){fd, POLLIN, 0};
    while (!watched[WATCHED_END].revents) {
        await_events();
        if (call_count > 0)
            serve_due_calls();
        if (watched[WATCHED_LISTENER].revents & POLLIN)
            serve_new_request();
        else if (watched[WATCHED_LISTENER].revents & POLLHUP)
            watched[WATCHED_LISTENER].fd = -1;
    }
}
