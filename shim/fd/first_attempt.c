#include "shim/fd/first_attempt.h"

enum {
    TRUSTED_DESTINATIONS = 256
};

static _Atomic uint64_t trusted[TRUSTED_DESTINATIONS];
struct repeat repeats[REPEAT_SLOTS];

bool destination_is_trusted(const struct destination *destination)
{
    uint64_t key = call_health_key(destination);
    return PEEK(trusted[key % TRUSTED_DESTINATIONS]) == key;
}

void destination_distrust(const struct destination *destination)
{
    POKE(trusted[call_health_key(destination) % TRUSTED_DESTINATIONS], 0);
}

/* A cgroup's program may have rewritten the address, as Cilium's does. */
void destination_consider_trust(const struct destination *destination, int fd,
                                const union inet_sockaddr *peer)
{
    uint64_t key = call_health_key(destination);
    if (socket_was_aimed_at(fd, peer))
        POKE(trusted[key % TRUSTED_DESTINATIONS], key);
}

void repeat_remember(struct repeat_key key, struct tally tally)
{
    POKE(key.slot->row, tally.row);
    POKE(key.slot->health_key, tally.health_key);
    POKE(key.slot->seal, repeat_seal(key, tally));
}
