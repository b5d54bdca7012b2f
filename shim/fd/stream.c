#include "shim/fd/stream.h"

#include "shim/core/known_names.h"
#include "shim/core/process.h"
#include "shim/fd/epoll_sets.h"
#include "shim/fd/mask.h"
#include "shim/fd/real.h"
#include "shim/os/kernel.h"
#include "shim/os/signals.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

/* How soon a held call notices what it cannot wait for: a time-out in a black hole, a shutdown. */
#define LOOK_AGAIN_NS (100 * MILLISECOND)

/* The kernel tells the age of data in its ticks, which are no longer than this. */
#define LONGEST_TICK_NS (10 * MILLISECOND)

/* The system calls that go with any latency take this long by themselves. */
#define NEGLIGIBLE_HOLD_NS (20 * MICROSECOND)

/* One call on its way through a link, or one look by a wait. */
struct passage {
    struct link *link;
    const struct destination *peer;
    int fd;
    enum call_kind kind;
    struct draw draw;
    struct strike *strike; /* of a send */
    bool has_moved;

    /* As of the last judgement. */
    struct terms terms;
    struct fault fault;
    int64_t now_ns;

    /* Found out only once something strikes. */
    bool is_examined;
    bool is_blocking;
    int64_t limit_ns; /* by SO_SNDTIMEO or SO_RCVTIMEO */
    bool holds_signals;
    sigset_t program_mask;
};

static void begin(struct passage *passage, struct link *link, int fd, enum call_kind kind)
{
    passage->link = link;
    passage->peer = &link->route.peer;
    passage->fd = fd;
    passage->kind = kind;
    passage->draw = flow_take_draw(route_flow(&link->route, kind));
    passage->has_moved = passage->is_examined = passage->holds_signals = false;
}

static void judge(struct passage *passage, bool draws)
{
    struct link *link = passage->link;
    struct draw *draw = &passage->draw;
    if (draw->rules_version != faults_version)
        *draw = (struct draw){.rules_version = faults_version};
    passage->now_ns = faults_now_ns();
    passage->terms = faults_judge(&link->route, passage->peer, passage->kind,
                                  draws ? draw : NOTHING_TO_DRAW, passage->now_ns);
    passage->fault = passage->terms.fault.failure != 0 ? passage->terms.fault : draw->fault;
    passage->fault.latency_ns = draw->fault.latency_ns;
    int failure = passage->fault.failure;
    if (failure >= FAILURE_HANG && !link->is_stream)
        passage->fault.failure = 0;
    else if (failure == FAILURE_STALL || failure == FAILURE_DOWN)
        link_follow_outages(link, passage->fd, passage->now_ns);
    if (link->is_cut || (link->has_ended && passage->kind == CALL_RECV))
        passage->fault = (struct fault){0};
}

static bool is_failing(const struct fault *fault)
{
    return fault->failure != 0 && fault->failure != FAILURE_SHORT &&
           fault->failure != FAILURE_STALL;
}

static bool is_struck(const struct passage *passage)
{
    return passage->fault.failure != 0 || passage->fault.latency_ns > 0 ||
           passage->terms.bandwidth > 0;
}

static bool is_shut(const struct passage *passage)
{
    const struct link *link = passage->link;
    return passage->kind == CALL_SEND ? link->is_cut || link->writes_are_shut
                                      : link->has_ended || link->reads_are_shut;
}

/* An answer that has been waiting while the program was busy has served some of its latency. */
static int64_t arrival_ns(const struct passage *passage)
{
    struct tcp_info info = {0};
    int waiting = 0;
    if (passage->kind == CALL_RECV && ioctl(passage->fd, FIONREAD, &waiting) == 0 && waiting > 0)
        kernel_getsockopt(passage->fd, IPPROTO_TCP, TCP_INFO, &info, sizeof info);
    return passage->now_ns - larger(info.tcpi_last_data_recv * MILLISECOND - LONGEST_TICK_NS, 0);
}

/* The program may give up before the call is let through. One that is to fail counts then. */
static void count_hold(struct passage *passage)
{
    const struct fault *fault = &passage->fault;
    if (passage->draw.is_counted ||
        (fault->failure != FAILURE_STALL && (fault->latency_ns == 0 || is_failing(fault))))
        return;
    link_count(passage->link, passage->peer, passage->kind, fault, 0, 0);
    passage->draw.is_counted = true;
}

/* 0 if it may go now. A receive with a latency must have something to read. */
static int64_t held_until_ns(struct passage *passage)
{
    struct link *link = passage->link;
    struct draw *draw = &passage->draw;
    if (is_shut(passage))
        return 0;
    if (passage->fault.failure == FAILURE_STALL) {
        if (!link->is_black_hole)
            return passage->terms.change_ns;
        /* The kernel takes what is sent into a black hole, and in the end gives up by itself. */
        if (passage->kind == CALL_SEND || (kernel_poll(passage->fd, 0, 0) & EVENTS_OF_TROUBLE))
            return 0;
        return smaller(passage->terms.change_ns, passage->now_ns + LOOK_AGAIN_NS);
    }
    if (passage->fault.latency_ns > 0 && draw->due_ns == 0)
        draw->due_ns = capped_sum(arrival_ns(passage), passage->fault.latency_ns);
    if (passage->fault.latency_ns > 0 && draw->due_ns - NEGLIGIBLE_HOLD_NS > passage->now_ns)
        return draw->due_ns;
    const struct flow *flow = route_flow(&link->route, passage->kind);
    return passage->terms.bandwidth > 0 ? flow_held_until_ns(flow, passage->now_ns) : 0;
}

static int64_t byte_limit(struct passage *passage)
{
    const struct terms *terms = &passage->terms;
    const struct flow *flow = route_flow(&passage->link->route, passage->kind);
    if (!passage->link->is_stream)
        return UNLIMITED;
    return smaller(terms->bytes_left, terms->bandwidth > 0
                                          ? flow_allowance(flow, terms->bandwidth, passage->now_ns)
                                          : UNLIMITED);
}

static uint32_t withhold(struct link *link, int fd, enum call_kind kind, int64_t *until_ns)
{
    struct passage passage;
    begin(&passage, link, fd, kind);
    /* A send's latency begins with the send, and an answer's with its arrival. */
    judge(&passage, kind == CALL_RECV);
    int64_t held_ns = held_until_ns(&passage);
    if (held_ns != 0 && !link_is_genuine(link, fd))
        return 0;
    if (held_ns != 0)
        count_hold(&passage);
    flow_keep_draw(route_flow(&link->route, kind), &passage.draw);
    if (held_ns != 0) {
        *until_ns = smaller(*until_ns, held_ns);
        return kind == CALL_RECV ? EVENTS_OF_READS : EVENTS_OF_WRITES;
    }
    /* libuv takes a short read together with a hang-up for the end of the stream. */
    bool may_be_short = byte_limit(&passage) != UNLIMITED || passage.fault.failure != 0;
    return kind == CALL_RECV && may_be_short && !is_shut(&passage) ? POLLRDHUP | EVENTS_OF_TROUBLE
                                                                   : 0;
}

uint32_t stream_withheld_events(int fd, uint32_t events)
{
    int64_t until_ns = UNLIMITED;
    const uint32_t masked_before = descriptor_masked_events(fd, &until_ns);
    events &= ~masked_before;
    bool may_be_link = links_may_exist() && events != 0 && !(events & POLLNVAL) &&
                       descriptor_watch(descriptor_find(fd)) != WATCH_DIALLING;
    struct link *link = may_be_link ? link_of(fd) : NULL;
    if (!link)
        return masked_before;
    uint32_t withheld = events & EVENTS_OF_READS ? withhold(link, fd, CALL_RECV, &until_ns) : 0;
    if (events & EVENTS_OF_WRITES)
        withheld |= withhold(link, fd, CALL_SEND, &until_ns);
    if ((withheld & (POLLIN | POLLOUT)) && lock_enter()) {
        descriptor_mask(fd, (int)(withheld | masked_before) & (POLLIN | POLLOUT), until_ns);
        lock_leave();
    }
    /* A hang-up is kept back by itself only while there is something to read instead. */
    int waiting = 0;
    if (!(withheld & POLLIN) && (withheld & events & EVENTS_OF_READS) && (events & POLLIN) &&
        ioctl(fd, FIONREAD, &waiting) == 0 && waiting > 0)
        link->owes_edge = true;
    else if (!(withheld & POLLIN))
        withheld &= EVENTS_OF_WRITES;
    return withheld | masked_before;
}

/* False if the descriptor is no longer this link's socket. */
static bool examine(struct passage *passage, int flags)
{
    if (!link_is_genuine(passage->link, passage->fd))
        return false;
    if (passage->is_examined)
        return true;
    passage->is_examined = true;
    passage->is_blocking = !(flags & MSG_DONTWAIT) && !socket_is_nonblocking(passage->fd);
    int option = passage->kind == CALL_SEND ? SO_SNDTIMEO : SO_RCVTIMEO;
    passage->limit_ns = passage->is_blocking
                            ? capped_sum(passage->now_ns, socket_timeout_ns(passage->fd, option))
                            : 0;
    return true;
}

/* One sleep of a call that is held, or else has nothing to read. Returns an error, or 0. */
static int sleep_once(struct passage *passage, int64_t until_ns, bool awaits_data)
{
    if (passage->now_ns >= passage->limit_ns)
        return EAGAIN;
    if (!passage->holds_signals)
        signals_hold(&passage->program_mask);
    passage->holds_signals = true;
    /* Another thread's shutdown shows as a hang-up, unless the peer's is there already. */
    int present = awaits_data ? 0 : kernel_poll(passage->fd, POLLRDHUP, 0);
    struct pollfd awaited = {passage->fd, (short)(awaits_data ? POLLIN : POLLRDHUP & ~present), 0};
    int64_t span_ns = links_time_to_chores_ns();
    if (present & EVENTS_OF_TROUBLE) {
        awaited.fd = -1;
        span_ns = smaller(span_ns, LOOK_AGAIN_NS);
    }
    until_ns = smaller(smaller(until_ns, passage->limit_ns), capped_sum(passage->now_ns, span_ns));
    /* Under a socket time-out, the kernel restarts no call. */
    if (!signals_await(awaited, until_ns, &passage->program_mask,
                       passage->limit_ns == UNLIMITED ? RESTART_AS_HANDLER_ASKS : RESTART_NEVER))
        return EINTR;
    links_do_chores();
    return link_is_genuine(passage->link, passage->fd) ? 0 : EBADF;
}

/* An event loop wakes itself through one, and takes EAGAIN to mean that it is awake already. */
static bool is_programs_own_pair(const struct passage *passage)
{
    const struct route *route = &passage->link->route;
    return !route->local.has_address && !route->local.name[0] && !passage->peer->name[0];
}

enum {
    PASSAGE_IS_VOID = -1
};

/*
 * Whether a receive must see data before it is judged for good. A failure takes the place of data,
 * so a call that would not have waited for any is spared.
 */
static bool lacks_data(const struct passage *passage, bool stays_wakeful)
{
    const struct fault *fault = &passage->fault;
    if (passage->kind != CALL_RECV || is_shut(passage) || fault->failure == FAILURE_STALL)
        return false;
    bool needs_data = fault->latency_ns > 0 || fault->failure == FAILURE_SHORT ||
                      (passage->is_blocking ? fault->failure == 0 && stays_wakeful
                                            : fault->failure != passage->terms.fault.failure);
    return needs_data && kernel_poll(passage->fd, POLLIN, 0) == 0;
}

/* Returns 0 once the call may go on, or its error, or PASSAGE_IS_VOID for another socket's. */
static int await_turn(struct passage *passage, int flags, bool draws)
{
    judge(passage, draws);
    bool stays_wakeful = passage->kind == CALL_RECV &&
                         (passage->terms.may_strike_midway || links_follow_rules_closely());
    if (!is_struck(passage) && !stays_wakeful && !passage->link->has_ended)
        return 0;
    if (!examine(passage, flags))
        return PASSAGE_IS_VOID;
    if (!passage->is_blocking && is_programs_own_pair(passage))
        passage->fault.latency_ns = 0;
    for (;; stays_wakeful = true) {
        bool awaits_data = lacks_data(passage, stays_wakeful);
        int64_t until_ns = awaits_data ? passage->terms.change_ns : held_until_ns(passage);
        if (until_ns == 0)
            return 0;
        if (!awaits_data)
            count_hold(passage);
        /* The edge has been spent. A new one brings the waits, which mask it until its time. */
        if (!awaits_data && !passage->is_blocking)
            epoll_repeat_edge(passage->fd);
        int error = sleep_once(passage, until_ns, awaits_data);
        if (error != 0)
            return error;
        judge(passage, draws);
    }
}

static ssize_t failed(int error)
{
    errno = error;
    return -1;
}

/* A receive that is made to see the end must leave its header as the kernel would. */
static ssize_t end_of_stream(const struct transfer *transfer)
{
    struct msghdr *header = (struct msghdr *)transfer_header(transfer);
    if (header) {
        header->msg_controllen = 0;
        header->msg_flags = 0;
    }
    if (header && transfer->form == FORM_MESSAGES)
        ((struct mmsghdr *)header)->msg_len = 0;
    return header && transfer->form == FORM_MESSAGES;
}

/* A stream reports its death once. Then sends get the kernel's EPIPE, and receives the end. */
static ssize_t report_cut(struct link *link, const struct transfer *transfer, enum call_kind kind)
{
    int error = atomic_exchange(&link->owed_error, 0);
    if (error != 0)
        socket_take_error(transfer->fd);
    if (kind == CALL_SEND && (error == 0 || error == EPIPE))
        return transfer->move(transfer);
    return error != 0 ? failed(error) : end_of_stream(transfer);
}

static ssize_t fail(const struct passage *passage, const struct transfer *transfer)
{
    /* A real stream gives these only when it is dead, and programs rely on that. */
    static const int deaths[] = {EPIPE,     ECONNRESET, ECONNABORTED, ETIMEDOUT, EHOSTUNREACH,
                                 EHOSTDOWN, ENETDOWN,   ENETUNREACH,  ENETRESET, 0};
    struct link *link = passage->link;
    int failure = passage->fault.failure == FAILURE_RESET ? ECONNRESET : passage->fault.failure;
    if (failure == FAILURE_EOF) {
        link->has_ended = true;
        REAL(shutdown)(passage->fd, SHUT_RD);
        return end_of_stream(transfer);
    }
    if (link->is_stream && error_is_among(failure, deaths)) {
        link_cut(link, passage->fd, failure);
        return report_cut(link, transfer, passage->kind);
    }
    epoll_repeat_edge(passage->fd);
    return failed(failure);
}

/* At least one byte, and fewer than there are. */
static int64_t short_limit(struct passage *passage, size_t size)
{
    int waiting = INT32_MAX;
    if (passage->kind == CALL_RECV)
        ioctl(passage->fd, FIONREAD, &waiting);
    int64_t most = smaller((int64_t)size, waiting) - 1;
    if (most >= 1)
        return 1 + most * passage->fault.fraction / MILLIONTHS;
    passage->fault.failure = 0;
    return UNLIMITED;
}

static void note_bytes(struct passage *passage, size_t bytes)
{
    struct route *route = &passage->link->route;
    struct flow *flow = route_flow(route, passage->kind);
    const struct terms *terms = &passage->terms;
    if (terms->bandwidth > 0)
        flow_pay(flow, terms->bandwidth, (int64_t)bytes, faults_now_ns());
    if (terms->counts_bytes)
        flow->passed += (int64_t)bytes;
    else if (flow->passed != 0)
        flow->passed = 0;
    /* A latency that waits for `bytes` begins there, and not with the next answer. */
    bool reaches_bytes = (int64_t)bytes >= terms->bytes_left;
    if (passage->kind == CALL_RECV)
        route->answered = route->requests + !reaches_bytes;
}

/* Counts the call as struck. One that may be retried is left to the caller. */
static void count(struct passage *passage, size_t bytes, int error)
{
    struct strike *strike = passage->strike;
    bool is_new = !passage->draw.is_counted;
    if (strike && (error != 0 || (is_new && strike->is_for_caller))) {
        strike->fault = passage->fault;
        strike->bytes += bytes;
        return;
    }
    link_count(passage->link, passage->peer, passage->kind, is_new ? &passage->fault : NULL, bytes,
               error);
    passage->draw.is_counted = true;
    if (strike)
        strike->is_counted = true;
}

/* Moves the bytes after the first `done`, or as many as may pass. `is_short` says which. */
static ssize_t move_some(struct passage *passage, const struct transfer *transfer, size_t done,
                         bool *is_short)
{
    int64_t limit = byte_limit(passage);
    bool may_cut = limit != UNLIMITED || done > 0 || passage->fault.failure == FAILURE_SHORT;
    size_t left = may_cut ? transfer_size(transfer) - done : 0;
    if (passage->fault.failure == FAILURE_SHORT)
        limit = smaller(limit, short_limit(passage, left));
    if (passage->kind == CALL_SEND)
        passage->link->route.requests++;
    bool is_whole = done == 0 && limit >= (int64_t)left;
    ssize_t result =
        is_whole ? transfer->move(transfer)
                 : transfer_move_part(transfer, done, (size_t)smaller(limit, (int64_t)left));
    /* A part may also have ended with its piece. */
    bool was_limited =
        result == limit || transfer->form == FORM_VECTOR || transfer->form == FORM_MESSAGE;
    *is_short = !is_whole && result > 0 && (size_t)result < left && was_limited;
    size_t bytes = transfer_bytes_moved(transfer, result);
    if (bytes == 0 || (passage->kind == CALL_RECV && (transfer->flags & MSG_PEEK)))
        return result;
    note_bytes(passage, bytes);
    if (is_struck(passage))
        count(passage, bytes, 0);
    passage->draw = (struct draw){.rules_version = passage->draw.rules_version,
                                  .is_counted = passage->draw.is_counted};
    passage->has_moved = true;
    return result;
}

/* Whether a call that we have shortened would have waited to move the rest. */
static bool goes_on(struct passage *passage, int flags)
{
    bool moves_all = passage->kind == CALL_SEND ? passage->fault.failure != FAILURE_SHORT
                                                : (flags & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL;
    return moves_all && examine(passage, flags) && passage->is_blocking;
}

static bool has_ended(const struct passage *passage)
{
    return passage->link->is_cut ||
           (passage->kind == CALL_RECV && is_shut(passage) &&
            (passage->link->has_ended || passage->fault.failure == FAILURE_STALL));
}

/* The result of a call that is stopped before it has moved a byte. */
static ssize_t stop(struct passage *passage, const struct transfer *transfer, int error)
{
    if (error != 0)
        return error == PASSAGE_IS_VOID ? transfer->move(transfer) : failed(error);
    if (has_ended(passage))
        return report_cut(passage->link, transfer, passage->kind);
    ssize_t result = fail(passage, transfer);
    count(passage, 0, result < 0 ? errno : 0);
    passage->draw = (struct draw){0};
    return result;
}

static ssize_t pass(struct passage *passage, const struct transfer *transfer)
{
    size_t done = 0;
    ssize_t result;
    bool is_short = false;
    do {
        int error = await_turn(passage, transfer->flags, done == 0);
        if (passage->holds_signals)
            signals_release(&passage->program_mask);
        passage->holds_signals = false;
        /* What stops a call midway is for the next one to report. */
        if (error != 0 || has_ended(passage) || is_failing(&passage->fault))
            return done > 0 ? (ssize_t)done : stop(passage, transfer, error);
        result = move_some(passage, transfer, done, &is_short);
        done += result > 0 ? (size_t)result : 0;
    } while (is_short && goes_on(passage, transfer->flags));
    /* A short result tells an edge-triggered program to wait, for an edge that will not come. */
    bool owes_edge = done > 0 && passage->kind == CALL_RECV && passage->link->owes_edge &&
                     atomic_exchange(&passage->link->owes_edge, false);
    if (is_short || owes_edge)
        epoll_repeat_edge(passage->fd);
    return done > 0 ? (ssize_t)done : result;
}

__attribute__((noinline)) static ssize_t
transfer_through(struct link *link, const struct transfer *transfer, struct strike *strike)
{
    int entry_errno = errno;
    struct passage passage;
    struct destination named;
    begin(&passage, link, transfer->fd, strike ? CALL_SEND : CALL_RECV);
    if (strike && !link->is_stream && transfer_read_peer(transfer, &named)) {
        known_names_recall(&named, known_names_hint);
        passage.peer = &named;
    }
    passage.strike = strike;
    ssize_t result = pass(&passage, transfer);
    const struct draw *draw = &passage.draw;
    if (!passage.has_moved && (draw->has_failure || draw->has_latency || draw->is_counted))
        flow_keep_draw(route_flow(&link->route, passage.kind), draw);
    if (result >= 0)
        errno = entry_errno;
    return result;
}

ssize_t stream_transfer(const struct transfer *transfer, struct strike *strike)
{
    if (!links_may_exist())
        return transfer->move(transfer);
    struct link *link = link_of(transfer->fd);
    if (link && transfer->takes_any_file && !link_takes_file_calls(link))
        return transfer->move(transfer);
    ssize_t result = link ? transfer_through(link, transfer, strike) : transfer->move(transfer);
    /* Another thread has cut it while this one was blocked, which the kernel words differently. */
    const struct descriptor *descriptor = result <= 0 ? descriptor_find(transfer->fd) : NULL;
    link = descriptor ? descriptor->stream.link : NULL;
    return link && !strike && link->owed_error != 0 ? report_cut(link, transfer, CALL_RECV)
                                                    : result;
}
