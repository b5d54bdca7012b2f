/*
 * The one record of each descriptor, from socket to close. The table is read and written without a
 * lock, and may be out of date, since descriptors can vanish unseen: check `identity` before
 * touching a socket.
 */
#pragma once

#include "policy/counts.h"
#include "shim/core/timers.h"
#include "shim/fd/stream_state.h"
#include "shim/os/fast_path.h"
#include "shim/os/socket.h"

enum watch {
    WATCH_NONE,
    WATCH_CONNECTED,      /* we saw it connect, so a write on it is a send */
    WATCH_CONNECTED_LATE, /* after connect had returned, so a second connect is no new call */
    WATCH_FIRST_ATTEMPT,  /* connecting, and nothing has failed: see first_attempt.h */
    WATCH_DIALLING,       /* it has a dial */
};

/* A socket's place in an epoll set. */
struct registration {
    _Atomic int set_plus_one;
    _Atomic uint32_t events;
    _Atomic uint32_t altered;
    _Atomic uint64_t data;
};

/* What connect knew, kept in case the first attempt fails. */
struct connect_request {
    struct tuning tuning;
    int64_t stopwatch;
    uint64_t name_hint;
    uintptr_t thread;
};

enum {
    MAX_REGISTRATIONS = 2
};

/* A healthy send or close touches only its first cache line, and a connect two more. */
struct descriptor {
    _Alignas(64) _Atomic uint8_t watch;

    /* The notes that most sockets get, with the first registration. */
    _Atomic bool is_stream; /* we saw it made as a stream socket */
    _Atomic bool is_accepted;
    _Atomic int set_name; /* of an epoll set, which its copies share */

    _Atomic bool has_rare_notes; /* any of these is set, or a later registration */
    _Atomic bool is_corked;
    _Atomic bool is_bound_to_any_port;
    _Atomic bool port_was_read;  /* so the program may depend on it */
    _Atomic bool is_known_set;   /* an epoll set that the program fills through epoll_ctl */
    _Atomic bool may_be_rearmed; /* it has been disturbed since it was opened */
    struct registration registrations[MAX_REGISTRATIONS];

    /* Good while it is watched. */
    struct count_row *_Atomic row;
    _Atomic uint64_t health_key;
    _Atomic uint64_t identity;
    _Atomic unsigned generation;
    union inet_sockaddr peer; /* and once it has connected; of family 0 for a unix socket */
    struct connect_request request;

    _Atomic uint32_t disturbed_at; /* by descriptor_disturbances */

    /* Rare notes too. */
    _Atomic int chosen_options[TUNED_OPTION_COUNT];
    struct stream stream;

    /* Good while it is dialling, under the lock. */
    int fd;
    struct dial *dial;
    struct timer timer;
    int next_alias; /* the descriptors of one socket share its dial, and form a ring */
    int last_error; /* for a forked child, which has no use of `dial` */
    _Atomic unsigned awaited_by_plus_one; /* the timer group of the last of our waits to name it */
    bool waiter_may_miss_timer;           /* it may be asleep in epoll since before there was one */
    bool timer_caused_events;
    bool is_masked_by_dial;
};

enum {
    DESCRIPTORS_IN_A_BLOCK = 4096,
    DESCRIPTOR_BLOCKS = 16384
};

extern struct descriptor descriptor_first_block[DESCRIPTORS_IN_A_BLOCK]
    __attribute__((visibility("hidden")));
extern struct descriptor *_Atomic descriptor_later_blocks[DESCRIPTOR_BLOCKS];
extern _Atomic unsigned descriptors_watched;
/* No higher number has ever been watched. */
extern _Atomic int descriptors_highest_watched;

/* Counts the times that we made a socket give events which the program must not see. */
extern _Atomic uint32_t descriptor_disturbances;

/* NULL if nothing was ever noted near it. */
ALWAYS_INLINE struct descriptor *descriptor_find(int fd)
{
    unsigned index = (unsigned)fd / DESCRIPTORS_IN_A_BLOCK;
    if (likely(index == 0))
        return &descriptor_first_block[fd];
    struct descriptor *block = index < DESCRIPTOR_BLOCKS ? descriptor_later_blocks[index] : NULL;
    return block ? &block[(unsigned)fd % DESCRIPTORS_IN_A_BLOCK] : NULL;
}

/* Walks the table: the entry of `*fd`, or of the next number that has one. NULL ends the walk. */
struct descriptor *descriptor_next(int *fd);

struct descriptor *descriptor_claim_high(int fd);

/* NULL for a negative number, or without memory. */
static inline struct descriptor *descriptor_claim(int fd)
{
    return likely((unsigned)fd < DESCRIPTORS_IN_A_BLOCK) ? &descriptor_first_block[fd]
                                                         : descriptor_claim_high(fd);
}

ALWAYS_INLINE enum watch descriptor_watch(const struct descriptor *descriptor)
{
    return likely(descriptor) ? atomic_load_explicit(&descriptor->watch, memory_order_acquire)
                              : WATCH_NONE;
}

/* Whether a connect is under way on it. */
ALWAYS_INLINE bool descriptor_is_watched(const struct descriptor *descriptor)
{
    return descriptor_watch(descriptor) >= WATCH_FIRST_ATTEMPT;
}

ALWAYS_INLINE bool descriptors_are_watched(void)
{
    return atomic_load_explicit(&descriptors_watched, memory_order_acquire) > 0;
}

static inline void descriptors_note_highest_watched(int fd)
{
    int highest = PEEK(descriptors_highest_watched);
    while (unlikely(fd > highest) &&
           !atomic_compare_exchange_weak(&descriptors_highest_watched, &highest, fd))
        continue;
}

/*
 * False if it was not in state `from`: another thread has been quicker. The count rises first and
 * falls last, so it is never 0 while a descriptor is watched.
 */
ALWAYS_INLINE bool descriptor_change_watch(struct descriptor *descriptor, enum watch from,
                                           enum watch to)
{
    bool begins = from < WATCH_FIRST_ATTEMPT && to >= WATCH_FIRST_ATTEMPT;
    bool ends = from >= WATCH_FIRST_ATTEMPT && to < WATCH_FIRST_ATTEMPT;
    uint8_t expected = (uint8_t)from;
    if (begins)
        descriptors_watched++;
    bool changed = atomic_compare_exchange_strong(&descriptor->watch, &expected, (uint8_t)to);
    if (likely(changed) ? ends : begins)
        descriptors_watched--;
    return changed;
}

/* Does nothing to a descriptor that is watched. */
ALWAYS_INLINE void descriptor_set_idle_watch(struct descriptor *descriptor, enum watch watch)
{
    enum watch present = descriptor_watch(descriptor);
    if (descriptor && present != watch && likely(present < WATCH_FIRST_ATTEMPT))
        descriptor_change_watch(descriptor, present, watch);
}

void descriptor_mark_disturbed(struct descriptor *descriptor);
bool descriptor_was_disturbed_since(const struct descriptor *descriptor, uint32_t disturbances);

ALWAYS_INLINE bool descriptor_is_blank(const struct descriptor *descriptor)
{
    return !(PEEK(descriptor->watch) | PEEK(descriptor->is_stream) | PEEK(descriptor->is_accepted) |
             PEEK(descriptor->has_rare_notes) | PEEK(descriptor->set_name) |
             PEEK(descriptor->registrations[0].set_plus_one));
}

ALWAYS_INLINE void descriptor_clear_usual_notes(struct descriptor *descriptor)
{
    descriptor_set_idle_watch(descriptor, WATCH_NONE);
    POKE(descriptor->is_stream, false);
    POKE(descriptor->is_accepted, false);
    POKE(descriptor->set_name, 0);
    POKE(descriptor->registrations[0].set_plus_one, 0);
}

/* All but those of `stream`, which stream_forget clears. */
void descriptor_clear_notes(struct descriptor *descriptor);
