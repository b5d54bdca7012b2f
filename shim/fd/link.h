/*
 * A socket that a fault rule for sends or receives covers. It gets its link when it is first used
 * under such a rule, shares it with its duplicates, and keeps it until it is closed. Links are
 * recycled but never freed, so a stale pointer does no harm. None of this needs the lock.
 */
#pragma once

#include "shim/core/faults.h"
#include "shim/core/runtime.h"
#include "shim/core/slow_path.h"
#include "shim/fd/descriptor.h"

struct link {
    struct route route;
    uint64_t identity;
    bool is_stream;
    _Atomic bool is_cut;        /* we have reset it */
    _Atomic int owed_error;     /* of that reset, until a call has reported it */
    _Atomic bool has_ended;     /* receives give the end of the stream, whatever has arrived */
    _Atomic bool is_black_hole; /* the kernel drops its packets, both ways */
    _Atomic bool reads_are_shut;
    _Atomic bool writes_are_shut;
    _Atomic bool owes_edge; /* a wait has kept a hang-up back */
    unsigned black_hole_generation;
    unsigned holders;
    struct link *next_free;
};

extern _Atomic unsigned links_in_use;

static inline bool links_have_rules(void)
{
    return atomic_load_explicit(&slow_path_reasons, memory_order_relaxed) & TRANSFER_CALLS;
}

/* Whether sends, receives and waits have to look: a rule is in force, or may come or have gone. */
static inline bool links_may_exist(void)
{
    unsigned reasons = atomic_load_explicit(&slow_path_reasons, memory_order_relaxed) &
                       (TRANSFER_CALLS | SLOW_PATH_CHORES);
    return unlikely(reasons) && (reasons != SLOW_PATH_CHORES || runtime_chores_have_begun);
}

/* As far as we know without asking the kernel. */
static inline bool descriptor_is_connection(const struct descriptor *descriptor)
{
    return descriptor && (descriptor_watch(descriptor) != WATCH_NONE || descriptor->is_accepted ||
                          descriptor->stream.link);
}

/* A unix socket that we never saw made is often a standard output, to the journal or a parent. */
static inline bool link_takes_file_calls(const struct link *link)
{
    const struct route *route = &link->route;
    return route->local.has_address || route->is_accepted || !route->local.is_accepted;
}

/* NULL unless it has a link, or should have and now does. */
struct link *link_of(int fd);

/* Brings a connection that has just been accepted under any outage. */
void link_welcome(int fd);

/* The descriptor may have been closed unseen. If so, this forgets its link. */
bool link_is_genuine(struct link *link, int fd);

/* Resets the connection. The next call on it is to fail with `error`. */
void link_cut(struct link *link, int fd, int error);

/* Makes it a black hole while both directions are stalled, and cuts it if either is down. */
void link_follow_outages(struct link *link, int fd, int64_t now_ns);

/* Counts a struck call, and logs it. `fault` is NULL for more bytes of one that was counted. */
void link_count(const struct link *link, const struct destination *peer, enum call_kind kind,
                const struct fault *fault, size_t bytes, int error);

/*
 * At the start of every network call and wait: does the runtime's chores, and brings outages that
 * have begun or ended to the connections that are idle.
 */
void links_do_chores(void);

/* How soon a sleeping thread must call that again, or UNLIMITED. */
int64_t links_time_to_chores_ns(void);

/* Whether the user has asked for rules to take effect at once, and so inside a blocked receive. */
bool links_follow_rules_closely(void);

/* Before a close, or when the number turns out to be another socket's. */
void stream_forget(int fd, struct descriptor *descriptor);
void stream_before_connect(int fd);
void stream_after_dup(int old_fd, struct descriptor *copy);
void stream_before_shutdown(int fd, int how);
