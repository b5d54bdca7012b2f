/*
 * A connect's first attempt, for as long as nothing has failed. This is the healthy path: it takes
 * no lock, and for a trusted destination no system call.
 */
#pragma once

#include "shim/core/call.h"
#include "shim/core/process.h"
#include "shim/fd/epoll_sets.h"

#include <string.h>

/*
 * A destination is trusted from a connect that was not refused at once, until one needs a dial. The
 * socket of a first attempt to it is known by its peer alone.
 */
bool destination_is_trusted(const struct destination *destination);
void destination_distrust(const struct destination *destination);
void destination_consider_trust(const struct destination *destination, int fd,
                                const union inet_sockaddr *peer);

/* `identity` is 0 for a trusted destination. */
ALWAYS_INLINE void first_attempt_begin(int fd, struct descriptor *descriptor,
                                       const union inet_sockaddr *peer,
                                       const struct connect_request *request, struct tally tally,
                                       uint64_t identity)
{
    enum watch watch = descriptor_watch(descriptor);
    if (unlikely(!descriptor || watch >= WATCH_FIRST_ATTEMPT))
        return;
    tally.row->plain_unfinished++;
    descriptor->peer = *peer;
    descriptor->request = *request;
    POKE(descriptor->generation, process.generation);
    POKE(descriptor->identity, identity);
    POKE(descriptor->row, tally.row);
    POKE(descriptor->health_key, tally.health_key);
    descriptors_note_highest_watched(fd);
    if (likely(descriptor_change_watch(descriptor, watch, WATCH_FIRST_ATTEMPT)) &&
        unlikely(epoll_has_registration(descriptor)))
        epoll_index_add(fd, descriptor);
}

/*
 * The functions that end it return false if it was not on its first attempt, or another thread was
 * quicker. A forked child leaves the counting to its parent.
 */
ALWAYS_INLINE bool first_attempt_end(struct descriptor *descriptor, enum watch next)
{
    /* Read first: once it is no longer watched, another connect may take the entry. */
    struct tally tally = {PEEK(descriptor->row), PEEK(descriptor->health_key)};
    bool is_ours = PEEK(descriptor->generation) == process.generation;
    if (unlikely(!descriptor_change_watch(descriptor, WATCH_FIRST_ATTEMPT, next)))
        return false;
    if (likely(is_ours)) {
        tally.row->plain_unfinished--;
        if (next == WATCH_CONNECTED_LATE)
            call_note_plain_success(tally);
    }
    return true;
}

ALWAYS_INLINE bool first_attempt_succeeded(struct descriptor *descriptor)
{
    return likely(descriptor_watch(descriptor) == WATCH_FIRST_ATTEMPT) &&
           first_attempt_end(descriptor, WATCH_CONNECTED_LATE);
}

/* It stays among the row's unfinished calls, which is how it is reported. */
static inline bool first_attempt_abandoned(struct descriptor *descriptor)
{
    return descriptor_change_watch(descriptor, WATCH_FIRST_ATTEMPT, WATCH_NONE);
}

/*
 * Most connects repeat a recent one: the same peer and result, with nothing learnt in between. All
 * that was found out and noted for that one still holds, so such a connect is only counted.
 */

/* Those who ask when a destination was last dialled get an answer that may be early by this. */
#define REPEAT_PERIOD_NS (INT64_C(1) << 26)

enum {
    REPEAT_SLOTS = 512
};

extern struct repeat {
    _Alignas(32) _Atomic uint64_t seal; /* of the key and the tally, so a torn entry is none */
    struct count_row *_Atomic row;
    _Atomic uint64_t health_key;
} repeats[REPEAT_SLOTS];

struct repeat_key {
    struct repeat *slot;
    uint64_t fingerprint;
};

/* Take it before looking anything up, so that what changes meanwhile makes it stale. */
static inline struct repeat_key repeat_key_of(const union inet_sockaddr *peer,
                                              const struct connect_request *request,
                                              bool is_under_way)
{
    uint64_t words[3];
    memcpy(words, peer, sizeof words);
    uint64_t place = hash_mix(words[0], request->name_hint) + is_under_way;
    if (unlikely(peer->any.sa_family != AF_INET))
        place = hash_mix(hash_mix(place, words[1]), words[2]);
    uint64_t moment = (uint64_t)request->stopwatch / REPEAT_PERIOD_NS << 32 | knowledge_version;
    return (struct repeat_key){&repeats[place % REPEAT_SLOTS], place + moment};
}

static inline uint64_t repeat_seal(struct repeat_key key, struct tally tally)
{
    return key.fingerprint ^ (uintptr_t)tally.row ^ tally.health_key;
}

static inline bool repeat_find(struct repeat_key key, struct tally *tally)
{
    *tally = (struct tally){PEEK(key.slot->row), PEEK(key.slot->health_key)};
    return PEEK(key.slot->seal) == repeat_seal(key, *tally);
}

void repeat_remember(struct repeat_key key, struct tally tally);
