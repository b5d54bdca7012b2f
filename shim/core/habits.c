#include "shim/core/habits.h"

#include "policy/base/hash.h"
#include "shim/core/fork_memory.h"
#include "shim/core/shared_state.h"

#include <string.h>

#define NOTE_LIFETIME_NS (24 * HOUR)

struct slot {
    _Atomic uint64_t key;
    _Atomic uint64_t tried_against;
    _Atomic uint64_t links[MAX_LINKS];
};

enum {
    WAYS = 4,
    SETS = FORK_AREA_SIZE / (WAYS * sizeof(struct slot))
};

_Static_assert(sizeof(struct habits) <= STATE_NOTE_SIZE, "habits fit a note");

uint64_t habits_owner(const struct program *program)
{
    return hash_mix(hash_span(span_of(program->invoked)), fork_memory_scope());
}

static uint64_t key_of(uint64_t owner, uint64_t endpoint)
{
    return hash_mix(owner, endpoint) | UINT64_C(1) << 63;
}

/* The slot that holds the key, or else the one that would. */
static struct slot *slot_for(struct slot *slots, uint64_t key)
{
    struct slot *set = &slots[key % SETS * WAYS];
    for (int way = 0; way < WAYS; way++)
        if (set[way].key == key || set[way].key == 0)
            return &set[way];
    return &set[key / SETS % WAYS];
}

struct habits habits_of(uint64_t owner, uint64_t endpoint)
{
    struct habits habits = {0};
    uint64_t key = key_of(owner, endpoint);
    struct slot *slots = fork_memory_find(FORK_AREA_STAND_INS);
    struct slot *slot = slots ? slot_for(slots, key) : NULL;
    if (!slot || slot->key != key)
        return habits;
    habits.tried_against = slot->tried_against;
    for (int i = 0; i < MAX_LINKS; i++)
        habits.links[i] = slot->links[i];
    return habits;
}

static void remember(uint64_t key, const struct habits *habits)
{
    struct slot *slots = fork_memory_claim(FORK_AREA_STAND_INS);
    if (!slots)
        return;
    struct slot *slot = slot_for(slots, key);
    slot->tried_against = habits->tried_against;
    for (int i = 0; i < MAX_LINKS; i++)
        slot->links[i] = habits->links[i];
    slot->key = key;
}

void habits_fetch(uint64_t owner, uint64_t endpoint)
{
    struct habits habits;
    if (shared_state_read_note(key_of(owner, endpoint), &habits, sizeof habits))
        remember(key_of(owner, endpoint), &habits);
}

static void store(uint64_t owner, uint64_t endpoint, const struct habits *habits)
{
    struct habits before = habits_of(owner, endpoint);
    if (memcmp(&before, habits, sizeof before) == 0)
        return;
    remember(key_of(owner, endpoint), habits);
    shared_state_write_note(key_of(owner, endpoint), habits, sizeof *habits, NOTE_LIFETIME_NS);
}

void habits_set_trial(uint64_t owner, uint64_t endpoint, uint64_t tried_against)
{
    struct habits habits = habits_of(owner, endpoint);
    habits.tried_against = tried_against;
    store(owner, endpoint, &habits);
}

void habits_adjust_link(uint64_t owner, uint64_t endpoint, uint64_t stand_in, int change)
{
    struct habits habits = habits_of(owner, endpoint);
    habits_adjust(&habits, stand_in, change);
    store(owner, endpoint, &habits);
}
