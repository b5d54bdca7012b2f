#include "shim/fd/link.h"

#include "shim/core/call_log.h"
#include "shim/core/known_names.h"
#include "shim/core/process.h"
#include "shim/core/runtime.h"
#include "shim/core/settings.h"
#include "shim/core/shared_state.h"
#include "shim/core/statistics.h"
#include "shim/core/summary.h"
#include "shim/fd/epoll_sets.h"
#include "shim/fd/first_attempt.h"
#include "shim/fd/mask.h"
#include "shim/fd/real.h"
#include "shim/os/clock.h"
#include "shim/os/kernel.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

/* A sleeping thread looks at the rule file no more often than this, whatever RETRY_RELOAD says. */
#define SHORTEST_LOOK_NS (20 * MILLISECOND)
#define CLOSE_FOLLOWING_NS (100 * MILLISECOND)

enum {
    LINKS_IN_A_BATCH = 64
};

_Atomic unsigned links_in_use;
static struct link *free_links;
static _Atomic unsigned black_holes;
static _Atomic uint32_t reviewed_version;
static _Atomic int64_t next_review_ns = UNLIMITED;

static bool read_end(__typeof__(&getpeername) ask, int fd, struct destination *end)
{
    struct sockaddr_storage address;
    socklen_t length = sizeof address;
    destination_init(end, CALL_SEND);
    if (ask(fd, (struct sockaddr *)&address, &length) != 0)
        return false;
    destination_set_sockaddr(end, (struct sockaddr *)&address, length);
    return true;
}

static void attach(int fd, struct descriptor *descriptor, const struct link *model)
{
    /* Another thread may have been halfway through the list at a fork. */
    static unsigned generation;
    free_links = generation == process.generation ? free_links : NULL;
    generation = process.generation;
    if (!free_links && (free_links = kernel_allocate(LINKS_IN_A_BATCH * sizeof *free_links)))
        for (int i = 1; i < LINKS_IN_A_BATCH; i++)
            free_links[i - 1].next_free = &free_links[i];
    struct link *link = free_links;
    if (!link)
        return;
    free_links = link->next_free;
    *link = *model;
    link->identity = socket_identity(fd);
    link->holders = 1;
    links_in_use++;
    descriptor->stream.link = link;
    epoll_index_add(fd, descriptor);
}

/* Asks the kernel, which also knows a socket that was inherited or is older than the rule. */
__attribute__((noinline)) static struct link *look_at(int fd, struct descriptor *descriptor)
{
    if (process_is_vfork_child())
        return NULL;
    uint32_t version = faults_version;
    int type = kernel_option(fd, SOL_SOCKET, SO_TYPE);
    struct link model = {.is_stream = type == SOCK_STREAM};
    struct route *route = &model.route;
    bool has_peer = type != 0 && read_end(REAL(getpeername), fd, &route->peer);
    /* The kernel forgets the peer of a connection that has ended, though data is still unread. */
    enum watch watch = descriptor_watch(descriptor);
    if (model.is_stream && !has_peer && (watch == WATCH_CONNECTED || watch == WATCH_CONNECTED_LATE))
        has_peer = destination_set_sockaddr(&route->peer, &descriptor->peer.any,
                                            inet_sockaddr_length(&descriptor->peer));
    has_peer |= model.is_stream && descriptor->is_accepted;
    if (model.is_stream && !has_peer && !kernel_option(fd, SOL_SOCKET, SO_ACCEPTCONN))
        return NULL;
    if (has_peer)
        first_attempt_succeeded(descriptor);
    /* Each datagram may name a peer of its own, so their sockets are always looked at. */
    bool is_covered = type != 0 && !model.is_stream;
    if (has_peer || is_covered) {
        read_end(REAL(getsockname), fd, &route->local);
        known_names_recall(&route->peer, known_names_hint);
        route->local.is_accepted = watch == WATCH_NONE;
        route->is_accepted = descriptor->is_accepted;
        is_covered = is_covered || links_follow_rules_closely() || faults_cover(route);
    }
    descriptor->has_rare_notes = true;
    if (!is_covered) {
        descriptor->stream.spared_at = version;
        return NULL;
    }
    bool is_locked = lock_enter();
    if (lock_is_mine && !descriptor->stream.link)
        attach(fd, descriptor, &model);
    if (is_locked)
        lock_leave();
    return descriptor->stream.link;
}

struct link *link_of(int fd)
{
    bool may_be_new = links_have_rules() || links_follow_rules_closely();
    struct descriptor *descriptor = may_be_new ? descriptor_claim(fd) : descriptor_find(fd);
    struct link *link = descriptor ? descriptor->stream.link : NULL;
    if (link || !may_be_new || !descriptor || descriptor->stream.spared_at == faults_version)
        return link;
    int saved_errno = errno;
    link = look_at(fd, descriptor);
    errno = saved_errno;
    return link;
}

/* With a signature key that the peer lacks, each end drops all that the other sends. */
static void set_black_hole(struct link *link, int fd, bool is_wanted)
{
    struct tcp_md5sig key = {.tcpm_keylen = is_wanted};
    if (link->is_black_hole == is_wanted || !link->route.peer.has_address)
        return;
    /* A connection that has died has no peer any more, nor a use for the key. */
    bool is_done = REAL(getpeername)(fd, (struct sockaddr *)&key.tcpm_addr,
                                     &(socklen_t){sizeof key.tcpm_addr}) == 0 &&
                   REAL(setsockopt)(fd, IPPROTO_TCP, TCP_MD5SIG, &key, sizeof key) == 0;
    if (is_wanted && !is_done)
        return;
    link->is_black_hole = is_wanted;
    link->black_hole_generation = process.generation;
    black_holes += is_wanted ? 1U : -1U;
}

void link_cut(struct link *link, int fd, int error)
{
    bool is_locked = lock_enter();
    if (!link->is_cut) {
        link->owed_error = error;
        link->is_cut = link->has_ended = true;
        set_black_hole(link, fd, false);
        socket_reset(fd);
    }
    if (lock_is_mine)
        descriptor_mask(fd, 0, 0);
    if (is_locked)
        lock_leave();
}

void link_count(const struct link *link, const struct destination *peer, enum call_kind kind,
                const struct fault *fault, size_t bytes, int error)
{
    static struct call call; /* under the lock, because the host's thread may have a tiny stack */
    bool is_locked = lock_enter();
    if (!lock_is_mine)
        return;
    /* A server's clients are too many for a row each. */
    struct destination *destination = &call.retry.destination;
    *destination = link->route.is_accepted ? link->route.local : *peer;
    destination->kind = kind;
    if (fault) {
        statistics_count_strike(destination, bytes, error);
        summary_note_event();
        call.retry.started_ns = faults_now_ns();
        if (fault->failure != 0 || fault->latency_ns != 0)
            call_log_fault(&call, fault, call.retry.started_ns);
    } else
        counts_row_for(&statistics, destination)->counts[COUNT_BYTES] += bytes;
    /* The program may well be killed for what comes of this. */
    if (error != 0 || (fault && fault->failure == FAILURE_STALL))
        shared_state_flush(false);
    if (is_locked) {
        lock_leave();
        shared_state_flush_now_and_then(stopwatch_start());
    }
}

static int lasting_failure(struct route *route, enum call_kind kind, int64_t now_ns)
{
    return faults_judge(route, &route->peer, kind, NOTHING_TO_DRAW, now_ns).fault.failure;
}

void link_follow_outages(struct link *link, int fd, int64_t now_ns)
{
    struct route *route = &link->route;
    if (!link->is_stream || link->is_cut)
        return;
    int of_sends = lasting_failure(route, CALL_SEND, now_ns);
    int of_receives = lasting_failure(route, CALL_RECV, now_ns);
    bool is_down = of_sends == FAILURE_DOWN || of_receives == FAILURE_DOWN;
    bool is_stalled = of_sends == FAILURE_STALL && of_receives == FAILURE_STALL;
    if ((!is_down && is_stalled == link->is_black_hole) || socket_identity(fd) != link->identity)
        return;
    bool is_locked = lock_enter();
    if (is_down) {
        link_cut(link, fd, ECONNRESET);
        link_count(link, &route->peer, of_receives == FAILURE_DOWN ? CALL_RECV : CALL_SEND,
                   &(struct fault){.failure = FAILURE_DOWN}, 0, ECONNRESET);
    } else
        set_black_hole(link, fd, is_stalled);
    if (is_locked)
        lock_leave();
}

void link_welcome(int fd)
{
    int saved_errno = errno;
    struct link *link = link_of(fd);
    if (link)
        link_follow_outages(link, fd, faults_now_ns());
    errno = saved_errno;
}

static void review(int64_t at_ns)
{
    reviewed_version = faults_version;
    next_review_ns = faults_next_outage_change_ns(at_ns);
    const struct descriptor *descriptor;
    for (int fd = 0; (descriptor = descriptor_next(&fd)); fd++) {
        struct link *link = descriptor_is_connection(descriptor) ? link_of(fd) : NULL;
        if (!link)
            continue;
        link_follow_outages(link, fd, at_ns);
        descriptor_mask(fd, 0, 0);
    }
}

void links_do_chores(void)
{
    runtime_do_chores();
    bool has_new_rules =
        reviewed_version != faults_version && (links_have_rules() || links_in_use > 0);
    if (!has_new_rules && (next_review_ns == UNLIMITED || next_review_ns > faults_now_ns()))
        return;
    if (!lock_enter())
        return;
    /* An outage may have come and gone while the program made no call. */
    int64_t now_ns = clock_now_ns();
    for (int i = 0; i < 2 && !has_new_rules && next_review_ns < now_ns; i++)
        review(next_review_ns);
    review(now_ns);
    lock_leave();
}

bool links_follow_rules_closely(void)
{
    const struct options *options = &settings.environment.options;
    return options->config.length > 0 && options->reload_ns <= CLOSE_FOLLOWING_NS;
}

int64_t links_time_to_chores_ns(void)
{
    const struct options *options = &settings.environment.options;
    int64_t to_look_ns =
        options->config.length > 0 ? larger(options->reload_ns, SHORTEST_LOOK_NS) : UNLIMITED;
    int64_t review_ns = next_review_ns;
    return review_ns == UNLIMITED ? to_look_ns
                                  : smaller(to_look_ns, larger(review_ns - faults_now_ns(), 0));
}

/*
 * The peer would never hear of a close inside a black hole, and might hold its locks for hours.
 * What was sent into the hole must not arrive either.
 */
static void leave_black_hole(struct link *link, int fd)
{
    int unsent = 0;
    if (!link->is_black_hole || link->black_hole_generation != process.generation ||
        socket_identity(fd) != link->identity)
        return;
    link_follow_outages(link, fd, faults_now_ns());
    if (link->is_black_hole && ioctl(fd, TIOCOUTQ, &unsent) == 0 && unsent > 0)
        link_cut(link, fd, ECONNRESET);
    set_black_hole(link, fd, false);
}

__attribute__((destructor)) static void leave_black_holes(void)
{
    if (black_holes == 0 || !lock_enter())
        return;
    const struct descriptor *descriptor;
    for (int fd = 0; (descriptor = descriptor_next(&fd)); fd++)
        if (descriptor->stream.link)
            leave_black_hole(descriptor->stream.link, fd);
    lock_leave();
}

void stream_forget(int fd, struct descriptor *descriptor)
{
    struct stream *stream = &descriptor->stream;
    if (process_is_vfork_child())
        return;
    if (stream->link || stream->mask.events) {
        bool is_locked = lock_enter();
        if (!lock_is_mine)
            return;
        descriptor_mask(fd, 0, 0);
        struct link *link = atomic_exchange(&stream->link, NULL);
        if (link && --link->holders == 0) {
            leave_black_hole(link, fd);
            link->next_free = free_links;
            free_links = link;
            links_in_use--;
        }
        if (is_locked)
            lock_leave();
    }
    POKE(stream->spared_at, 0);
    POKE(stream->peer_key, 0);
    POKE(descriptor->is_accepted, false);
}

bool link_is_genuine(struct link *link, int fd)
{
    struct descriptor *descriptor = descriptor_find(fd);
    if (socket_identity(fd) == link->identity)
        return true;
    if (descriptor->stream.link == link)
        stream_forget(fd, descriptor);
    return false;
}

/* A datagram socket can change its peer. A stream that has one is only confirming it. */
void stream_before_connect(int fd)
{
    if (links_may_exist())
        links_do_chores();
    struct descriptor *descriptor = descriptor_find(fd);
    if (!descriptor || descriptor_is_watched(descriptor))
        return;
    const struct link *link = descriptor->stream.link;
    if (!link || !link->is_stream || link->is_cut)
        stream_forget(fd, descriptor);
}

void stream_after_dup(int old_fd, struct descriptor *copy)
{
    struct link *link = link_of(old_fd);
    if (!link || !lock_enter())
        return;
    if (link->holders > 0 && !copy->stream.link) {
        link->holders++;
        copy->has_rare_notes = true;
        copy->stream.link = link;
    }
    lock_leave();
}

void stream_before_shutdown(int fd, int how)
{
    const struct descriptor *descriptor = descriptor_find(fd);
    struct link *link = descriptor ? descriptor->stream.link : NULL;
    if (!link || !lock_enter())
        return;
    link->reads_are_shut |= how != SHUT_WR;
    link->writes_are_shut |= how != SHUT_RD;
    descriptor_mask(fd, 0, 0);
    lock_leave();
}
