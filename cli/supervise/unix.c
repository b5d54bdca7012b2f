/*
 * A unix connect is never made by us, since the server would see our credentials. We only hold it
 * until it would succeed, and the program then makes it.
 */
#include "cli/common/procfs.h"
#include "cli/supervise/caller.h"
#include "cli/supervise/confinement.h"
#include "cli/supervise/held.h"
#include "shim/core/process.h"
#include "shim/core/settings.h"
#include "shim/os/clock.h"
#include "shim/os/kernel.h"

#include <errno.h>
#include <unistd.h>

static int type_of(const struct held *held)
{
    return kernel_option(held->dial.fd, SOL_SOCKET, SO_TYPE);
}

/*
 * What the connect would give. Linux finds the listener before it looks at the connecting socket,
 * so one that is connected already gets EISCONN in place of success, and the server sees nothing.
 */
static int probe(const struct held *held)
{
    int pair[2];
    const struct request *request = &held->request;
    if (socketpair(AF_UNIX, type_of(held) | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) != 0)
        return errno;
    char first = request->address.local.sun_path[0];
    bool is_relative = first != '/' && first != '\0';
    int error = is_relative && chdir(proc_path(request->thread, "cwd").string) != 0
                    ? errno
                    : kernel_connect(pair[0], &request->address.inet.any, request->length);
    close(pair[0]);
    close(pair[1]);
    bool will_wait_for_backlog = error == EAGAIN && !held->is_nonblocking;
    return error == EISCONN || will_wait_for_backlog ? 0 : error;
}

static void begin_attempt(struct dial *dial, int64_t now_ns)
{
    call_begin_attempt(&dial->call, now_ns);
    struct fault fault = call_draw_fault(&dial->call, now_ns);
    /* A unix connect has no handshake that could go unanswered. */
    fault.failure = fault.failure == FAILURE_HANG ? 0 : fault.failure;
    call_inject(&dial->call, &fault, now_ns);
    dial->delayed_failure = fault.failure;
    dial->phase = DIAL_DELAYED;
    dial->wake_ns = capped_sum(now_ns, fault.latency_ns);
}

static int end_attempt(struct held *held, int64_t now_ns)
{
    struct dial *dial = &held->dial;
    int injected = dial->delayed_failure;
    dial->phase = DIAL_WAITING;
    if (call_end_attempt(&dial->call, injected ? injected : probe(held), NULL, now_ns) ==
        VERDICT_RETRY)
        return ANSWER_NOT_YET;
    return injected ? injected : ANSWER_BY_KERNEL;
}

static int advance(struct held *held, int64_t now_ns)
{
    struct dial *dial = &held->dial;
    if (dial->phase == DIAL_WAITING && call_admit(&dial->call, now_ns))
        begin_attempt(dial, now_ns);
    bool is_due = dial->phase == DIAL_DELAYED && now_ns >= dial->wake_ns;
    int answer = is_due ? end_attempt(held, now_ns) : ANSWER_NOT_YET;
    held->wake_ns = dial->phase == DIAL_WAITING ? dial->call.retry.due_ns : dial->wake_ns;
    return answer;
}

static bool is_named_by_a_rule(const struct destination *destination, const struct program *program)
{
    struct rule_cursor cursor = {0};
    for (const struct rule *rule; (rule = next_rule(&settings, &cursor));)
        if (rule_match(rule, destination, program) >= MATCH_NAMED)
            return true;
    return false;
}

static bool is_ours_to_hold(struct held *held)
{
    int type = type_of(held);
    if (kernel_option(held->dial.fd, SOL_SOCKET, SO_DOMAIN) != AF_UNIX ||
        (type != SOCK_STREAM && type != SOCK_SEQPACKET))
        return false;
    caller_read_names(held->request.thread, &held->program);
    return is_named_by_a_rule(&held->dial.call.retry.destination, &held->program) &&
           confinement_shares_names(held->request.thread);
}

static int start(struct held *held)
{
    if (!is_ours_to_hold(held))
        return ANSWER_BY_KERNEL;
    struct call *call = &held->dial.call;
    held->is_nonblocking = socket_is_nonblocking(held->dial.fd);
    lock_enter();
    int64_t now_ns = call->retry.started_ns = clock_now_ns();
    call->retry.circumstances.is_stream = true;
    call_open(call, (struct call_traits){0});
    call_limit(call, capped_sum(now_ns, socket_timeout_ns(held->dial.fd, SO_SNDTIMEO)));
    begin_attempt(&held->dial, now_ns);
    int answer = advance(held, now_ns);
    lock_leave();
    return answer;
}

const struct transport unix_transport = {.start = start, .advance = advance};
