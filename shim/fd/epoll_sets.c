#include "shim/fd/epoll_sets.h"

#include "policy/base/hash.h"
#include "shim/fd/real.h"
#include "shim/os/kernel.h"

#include <errno.h>
#include <limits.h>

enum {
    WAITER_MARKS = 1024,
    SEVERAL_THREADS = 1
};

/* What a mask has done to a registration. */
enum {
    ALTERED_NOT,
    ALTERED_NARROWED,
    ALTERED_SILENCED
};

_Thread_local int epoll_last_waited_plus_one;
_Atomic bool epoll_index_has_had_reader;

/* 0, the one thread that has waited, or SEVERAL_THREADS. Sets may share a mark. */
static _Atomic uintptr_t waiter_marks[WAITER_MARKS];

static uintptr_t this_thread(void)
{
    return (uintptr_t)&epoll_last_waited_plus_one;
}

/* A name is a serial number over the low bits of the set's first descriptor. */
int epoll_set_give_name(int epoll_fd)
{
    static _Atomic unsigned serial;
    struct descriptor *set = descriptor_claim(epoll_fd);
    if (!set)
        return -1;
    unsigned next = (PEEK(serial) + 1) % (INT_MAX / DESCRIPTORS_IN_A_BLOCK);
    int name = (int)next * DESCRIPTORS_IN_A_BLOCK + epoll_fd % DESCRIPTORS_IN_A_BLOCK;
    POKE(serial, next);
    atomic_compare_exchange_strong(&set->set_name, &(int){0}, name + 1);
    return epoll_set_of(epoll_fd);
}

/* Any descriptor of the set, or -1 if it has been closed. */
static int descriptor_of_set(int set)
{
    if (set < 0 || epoll_set_of(set % DESCRIPTORS_IN_A_BLOCK) == set)
        return set < 0 ? -1 : set % DESCRIPTORS_IN_A_BLOCK;
    for (int fd = 0; descriptor_next(&fd); fd++)
        if (epoll_set_of(fd) == set)
            return fd;
    return -1;
}

static void mark_known(int epoll_fd)
{
    struct descriptor *set = descriptor_find(epoll_fd);
    set->has_rare_notes = set->is_known_set = true;
}

void epoll_set_note_first_control(int epoll_fd)
{
    if (epoll_set_name(epoll_fd) >= 0)
        mark_known(epoll_fd);
}

bool epoll_set_is_filled_unseen(int epoll_fd)
{
    int set = epoll_set_of(epoll_fd);
    if (set >= 0 && descriptor_find(epoll_fd)->is_known_set)
        return false;
    const struct descriptor *copy;
    for (int fd = 0; set >= 0 && (copy = descriptor_next(&fd)); fd++)
        if (copy->is_known_set && epoll_set_of(fd) == set) {
            mark_known(epoll_fd);
            return false;
        }
    return true;
}

void epoll_set_note_new_waiter(int epoll_fd)
{
    _Atomic uintptr_t *mark = &waiter_marks[(unsigned)epoll_set_name(epoll_fd) % WAITER_MARKS];
    uintptr_t earlier = *mark;
    epoll_last_waited_plus_one = (int)((unsigned)epoll_fd + 1);
    if (earlier == this_thread() || earlier == SEVERAL_THREADS)
        return;
    if (earlier != 0 || !atomic_compare_exchange_strong(mark, &earlier, this_thread()))
        *mark = SEVERAL_THREADS;
}

enum epoll_waiters epoll_set_waiters(int set)
{
    uintptr_t mark = set < 0 ? 0 : waiter_marks[set % WAITER_MARKS];
    return mark == 0               ? WAITERS_NONE
           : mark == this_thread() ? WAITERS_ONLY_THIS_THREAD
                                   : WAITERS_OTHER_THREADS;
}

enum {
    INDEX_SETS = 4096,
    HINT_FD_MASK = DESCRIPTOR_BLOCKS * DESCRIPTORS_IN_A_BLOCK - 1
};

/*
 * A hint is a few bits of a hash over a descriptor number. It is never removed, only found to be
 * stale. The first two of all sets lie together, so that a quiet program touches few pages.
 */
static _Atomic uint32_t *hint_at(uint64_t hash, int way)
{
    static _Atomic uint32_t hints[EPOLL_INDEX_WAYS / 2][INDEX_SETS][2];
    return &hints[way / 2][hash % INDEX_SETS][way % 2];
}

static int set_of(const struct registration *registration)
{
    return PEEK(registration->set_plus_one) - 1;
}

enum epoll_waiters epoll_waiters_of(const struct descriptor *descriptor)
{
    enum epoll_waiters most = WAITERS_NONE;
    for (int i = 0; i < MAX_REGISTRATIONS; i++) {
        enum epoll_waiters waiters = epoll_set_waiters(set_of(&descriptor->registrations[i]));
        most = waiters > most ? waiters : most;
    }
    return most;
}

static int place_of(const struct descriptor *descriptor, int set)
{
    for (int i = 0; i < MAX_REGISTRATIONS; i++)
        if (set_of(&descriptor->registrations[i]) == set)
            return i;
    return -1;
}

struct registration *epoll_other_place(struct descriptor *descriptor, int set)
{
    int place = place_of(descriptor, set);
    place = place >= 0 ? place : place_of(descriptor, -1);
    descriptor->has_rare_notes = true;
    return &descriptor->registrations[place >= 0 ? place : MAX_REGISTRATIONS - 1];
}

bool epoll_find_registration(const struct descriptor *descriptor, int epoll_fd,
                             struct epoll_event *event)
{
    int set = epoll_set_of(epoll_fd);
    int place = descriptor && set >= 0 ? place_of(descriptor, set) : -1;
    if (place < 0)
        return false;
    event->events = PEEK(descriptor->registrations[place].events);
    event->data.u64 = PEEK(descriptor->registrations[place].data);
    return true;
}

static uint64_t hash_of(int set, uint64_t data)
{
    return hash_mix(data, (uint64_t)set << 48) | UINT64_C(1) << 63;
}

static uint32_t hint_for(uint64_t hash, int fd)
{
    return ((uint32_t)(hash >> 32) & ~(uint32_t)HINT_FD_MASK) | (uint32_t)fd;
}

static inline uint64_t hash_of_registration(const struct registration *registration)
{
    return hash_of(set_of(registration), PEEK(registration->data));
}

static bool is_stale(uint32_t hint, uint64_t set_hash)
{
    int fd = (int)(hint & HINT_FD_MASK);
    const struct descriptor *descriptor = descriptor_find(fd);
    bool is_sought = descriptor && (descriptor_is_watched(descriptor) || descriptor->stream.link);
    for (int i = 0; hint != 0 && is_sought && i < MAX_REGISTRATIONS; i++) {
        uint64_t hash = hash_of_registration(&descriptor->registrations[i]);
        if (hint_for(hash, fd) == hint && hash % INDEX_SETS == set_hash % INDEX_SETS)
            return false;
    }
    return true;
}

/* If the set is full, the socket's failure reaches the program as it would without us. */
static void add_hint(uint64_t hash, int fd)
{
    uint32_t hint = hint_for(hash, fd);
    uint32_t old;
    for (int way = 0; way < EPOLL_INDEX_WAYS && (old = *hint_at(hash, way)); way++)
        if (likely(old == hint))
            return;
    for (int way = 0; way < EPOLL_INDEX_WAYS; way++) {
        old = *hint_at(hash, way);
        if (is_stale(old, hash) && atomic_compare_exchange_strong(hint_at(hash, way), &old, hint))
            return;
    }
}

__attribute__((flatten)) void epoll_index_add(int fd, const struct descriptor *descriptor)
{
    for (int i = 0; i < MAX_REGISTRATIONS; i++) {
        const struct registration *registration = &descriptor->registrations[i];
        if (set_of(registration) < 0)
            continue;
        if (unlikely(!(PEEK(registration->events) & EPOLLOUT) && !epoll_index_has_had_reader))
            epoll_index_has_had_reader = true;
        add_hint(hash_of_registration(registration), fd);
    }
}

__attribute__((flatten)) int epoll_index_find(int epoll_fd, uint64_t data,
                                              int fds[EPOLL_INDEX_WAYS])
{
    uint64_t hash = hash_of(epoll_set_of(epoll_fd), data);
    int count = 0;
    uint32_t hint;
    for (int way = 0; way < EPOLL_INDEX_WAYS && (hint = *hint_at(hash, way)); way++) {
        int fd = (int)(hint & HINT_FD_MASK);
        struct epoll_event event;
        if (hint == hint_for(hash, fd) &&
            epoll_find_registration(descriptor_find(fd), epoll_fd, &event) &&
            event.data.u64 == data)
            fds[count++] = fd;
    }
    return count;
}

static void learn_line(void *epoll_fd, struct span line)
{
    uint64_t fd, events, data;
    if (!proc_file_take_field(&line, "tfd:", 10, &fd) ||
        !proc_file_take_field(&line, "events:", 16, &events) ||
        !proc_file_take_field(&line, "data:", 16, &data))
        return;
    struct descriptor *descriptor = descriptor_find((int)fd);
    if (!descriptor_is_watched(descriptor) ||
        place_of(descriptor, epoll_set_of(*(int *)epoll_fd)) >= 0)
        return;
    /* A one-shot entry that has fired no longer shows what it waited for. */
    struct epoll_event event = {(uint32_t)events | (events & EPOLLIN ? 0 : EPOLLOUT),
                                {.u64 = data}};
    epoll_note_registration(descriptor, *(int *)epoll_fd, &event);
    epoll_index_add((int)fd, descriptor);
}

void epoll_index_learn(int epoll_fd)
{
    char path[48];
    if (epoll_set_name(epoll_fd) < 0)
        return;
    struct text text = text_in(path, sizeof path);
    text_printf(&text, "/proc/self/fdinfo/%d", epoll_fd);
    proc_file_each_line(path, learn_line, &epoll_fd);
}

bool epoll_rearm(int epoll_fd, int fd, const struct descriptor *descriptor)
{
    struct epoll_event event;
    if (!epoll_find_registration(descriptor, epoll_fd, &event))
        return false;
    /* EPOLLEXCLUSIVE forbids a change, but then the socket's next wake-up makes a new edge. */
    return !(event.events & (EPOLLET | EPOLLONESHOT)) ||
           REAL(epoll_ctl)(epoll_fd, EPOLL_CTL_MOD, fd, &event) == 0 || errno == EINVAL;
}

void epoll_repeat_edge(int fd)
{
    struct descriptor *descriptor = descriptor_find(fd);
    for (int i = 0; descriptor && i < MAX_REGISTRATIONS; i++) {
        const struct registration *registration = &descriptor->registrations[i];
        /* One that is altered gets its edge when it is restored. */
        if ((PEEK(registration->events) & (EPOLLET | EPOLLONESHOT)) == EPOLLET &&
            !PEEK(registration->altered))
            epoll_rearm(descriptor_of_set(set_of(registration)), fd, descriptor);
    }
}

static void change(int epoll_fd, int fd, const struct registration *registration, uint32_t events)
{
    struct epoll_event event = {events, {.u64 = PEEK(registration->data)}};
    /* EPOLLEXCLUSIVE forbids a change. */
    if (REAL(epoll_ctl)(epoll_fd, EPOLL_CTL_MOD, fd, &event) != 0 && errno == EINVAL &&
        REAL(epoll_ctl)(epoll_fd, EPOLL_CTL_DEL, fd, &event) == 0)
        REAL(epoll_ctl)(epoll_fd, EPOLL_CTL_ADD, fd, &event);
}

uint32_t epoll_withhold(int epoll_fd, int fd, uint32_t events, uint32_t withheld, uint32_t masked)
{
    struct descriptor *descriptor = descriptor_find(fd);
    int place = place_of(descriptor, epoll_set_of(epoll_fd));
    uint32_t left = events & ~withheld;
    if (place < 0)
        return left;
    struct registration *registration = &descriptor->registrations[place];
    const uint32_t wanted = registration->events;
    if (left != 0 && (wanted & EPOLLONESHOT)) {
        registration->altered = ALTERED_NOT; /* it has fired, and is the program's to rearm */
    } else if (left != 0) {
        if ((wanted & EPOLLET) && (events & masked))
            registration->altered = ALTERED_NARROWED;
    } else if (!(events & masked)) {
        epoll_rearm(epoll_fd, fd, descriptor); /* the mask has just ended */
    } else if (!(events & (EPOLLERR | EPOLLHUP))) {
        change(epoll_fd, fd, registration, wanted & ~masked);
        registration->altered = ALTERED_NARROWED;
    } else if (registration->altered != ALTERED_SILENCED) {
        /* A hang-up cannot be left out, but as an edge it comes only once more. */
        change(epoll_fd, fd, registration, EPOLLET);
        registration->altered = ALTERED_SILENCED;
    }
    return left;
}

void epoll_restore(int fd, struct descriptor *descriptor)
{
    for (int i = 0; i < MAX_REGISTRATIONS; i++) {
        struct registration *registration = &descriptor->registrations[i];
        if (atomic_exchange(&registration->altered, ALTERED_NOT) != ALTERED_NOT &&
            set_of(registration) >= 0)
            change(descriptor_of_set(set_of(registration)), fd, registration, registration->events);
    }
}
