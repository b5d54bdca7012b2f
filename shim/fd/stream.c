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
    passage->is_examined = passage->holds_signals = false;
}

static void judge(struct passage *passage, bool draws)
{
    struct link *link = passage->link;
    struct draw *draw = &passage->draw;
    if (draw->rules_version != faults_version)
        *draw = (struct draw){.rules_version = faults_version};
    passage->now_ns = faults_now_ns();
    passage->terms = faults_judge(&link->route, passage->peer, passage->kind, draws ? draw : NULL,
                                  passage->now_ns);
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

static void count_hold(struct passage *passage)
{
    if (!passage->draw.is_counted)
        link_count(passage->link, passage->peer, passage->kind, &passage->fault, 0, 0);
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
    if (held_ns != 0 && (passage.fault.failure == FAILURE_STALL || passage.fault.latency_ns > 0))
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

/* One sleep of a call that is held or, with `awaits_data`, has nothing to read. Returns an error.
 */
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
    return 0;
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

/* Returns 0 once the call may go on, or its error, or PASSAGE_IS_VOID for another socket's. */
static int await_turn(struct passage *passage, int flags, bool draws)
{
    for (bool has_slept = false;; has_slept = true) {
        judge(passage, draws);
        const struct fault *fault = &passage->fault;
        const struct terms *terms = &passage->terms;
        bool receives = passage->kind == CALL_RECV;
        bool keeps_watch = receives && (terms->may_strike_midway || links_follow_rules_closely());
        if (fault->failure == 0 && fault->latency_ns == 0 && terms->bandwidth == 0 &&
            !keeps_watch && !has_slept && !passage->link->has_ended)
            return 0;
        if (!examine(passage, flags))
            return has_slept ? EBADF : PASSAGE_IS_VOID;
        if (!passage->is_blocking && is_programs_own_pair(passage))
            passage->fault.latency_ns = 0;

        /* A failure takes the place of data, so a call that would not wait for any is spared. */
        bool needs_data = fault->latency_ns > 0 || fault->failure == FAILURE_SHORT ||
                          (!passage->is_blocking && fault->failure != 0 && !terms->fault.failure);
        bool awaits_data = receives && !is_shut(passage) && fault->failure != FAILURE_STALL &&
                           (needs_data || (passage->is_blocking && fault->failure == 0 &&
                                           (keeps_watch || has_slept))) &&
                           kernel_poll(passage->fd, POLLIN, 0) == 0;
        int64_t until_ns = awaits_data ? terms->change_ns : held_until_ns(passage);
        if (until_ns == 0)
            return 0;
        if (!awaits_data && (fault->failure == FAILURE_STALL || fault->latency_ns > 0))
            count_hold(passage);
        /* The edge has been spent. A new one brings the waits, which mask it until its time. */
        if (!awaits_data && !passage->is_blocking)
            epoll_repeat_edge(passage->fd);
        int error = sleep_once(passage, until_ns, awaits_data);
        if (error != 0)
            return error;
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

/* A stream reports its death once. After that sends get the kernel's EPIPE, and receives the end.
 */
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
    if (bytes > 0 && !(transfer->flags & MSG_PEEK))
        note_bytes(passage, bytes);
    return result;
}

static void count(struct passage *passage, const struct fault *fault, size_t bytes, int error,
                  struct strike *strike)
{
    bool is_new = !passage->draw.is_counted;
    if (strike && is_new && (strike->is_for_caller || error != 0)) {
        strike->fault = *fault;
        strike->bytes = bytes;
        return;
    }
    link_count(passage->link, passage->peer, passage->kind, is_new ? fault : NULL, bytes, error);
    passage->draw.is_counted = true;
    if (strike)
        strike->is_counted = true;
}

static ssize_t pass(struct passage *passage, const struct transfer *transfer, struct strike *strike)
{
    struct link *link = passage->link;
    const int entry_errno = errno;
    const bool peeks = passage->kind == CALL_RECV && (transfer->flags & MSG_PEEK);
    const bool moves_all =
        passage->kind == CALL_SEND || ((transfer->flags & MSG_WAITALL) && !peeks);
    size_t done = 0;
    for (;;) {
        int error = await_turn(passage, transfer->flags, done == 0);
        if (passage->holds_signals)
            signals_release(&passage->program_mask);
        passage->holds_signals = false;
        if (error == PASSAGE_IS_VOID && done == 0)
            return transfer->move(transfer);
        int failure = passage->fault.failure;
        bool fails = failure != 0 && failure != FAILURE_SHORT && failure != FAILURE_STALL;
        bool has_ended =
            link->is_cut || (link->has_ended && passage->kind == CALL_RECV) ||
            (failure == FAILURE_STALL && passage->kind == CALL_RECV && is_shut(passage));
        /* What stops a call midway is for the next one to report. */
        if (done > 0 && (error != 0 || fails || has_ended))
            return (ssize_t)done;
        if (error != 0)
            return failed(error);
        if (has_ended)
            return report_cut(link, transfer, passage->kind);

        bool is_short = false;
        errno = entry_errno;
        ssize_t result =
            fails ? fail(passage, transfer) : move_some(passage, transfer, done, &is_short);
        error = result < 0 ? errno : 0;
        size_t bytes = peeks ? 0 : transfer_bytes_moved(transfer, result);
        bool is_struck = passage->fault.failure != 0 || passage->fault.latency_ns > 0 ||
                         passage->terms.bandwidth > 0;
        if (fails || (bytes > 0 && is_struck))
            count(passage, &passage->fault, bytes, fails ? error : 0, strike);
        bool goes_on = is_short && moves_all &&
                       (failure != FAILURE_SHORT || passage->kind == CALL_RECV) &&
                       examine(passage, transfer->flags) && passage->is_blocking;
        if (fails || bytes > 0)
            passage->draw = (struct draw){.rules_version = passage->draw.rules_version,
                                          .is_counted = goes_on && passage->draw.is_counted};
        /* A short result tells an edge-triggered program to wait, for an edge that will not come.
         */
        if (!goes_on && (is_short || (bytes > 0 && link->owes_edge))) {
            link->owes_edge = link->owes_edge && passage->kind == CALL_SEND;
            epoll_repeat_edge(passage->fd);
        }
        if (!goes_on) {
            errno = error;
            return result < 0 && done == 0 ? -1 : (ssize_t)done + (result > 0 ? result : 0);
        }
        done += (size_t)result;
    }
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
    ssize_t result = pass(&passage, transfer, strike);
    if (passage.draw.has_failure || passage.draw.has_latency || passage.draw.is_counted)
        flow_keep_draw(route_flow(&link->route, passage.kind), &passage.draw);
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
