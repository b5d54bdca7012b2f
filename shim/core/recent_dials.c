#include "shim/core/recent_dials.h"

#include "shim/os/fast_path.h"

#include <string.h>

static struct entry {
    _Atomic uint64_t endpoint;
    _Atomic uint64_t seal; /* gives away an entry that two threads wrote at once */
    _Atomic uint64_t address[2];
    _Atomic int64_t stopwatch;
    _Atomic uint16_t port;
} entries[RECENT_DIALS];

static size_t index_of(uint64_t endpoint)
{
    return (endpoint >> 32) % RECENT_DIALS;
}

/* It writes only what has changed, so that threads which dial one server share the cache line. */
static void note(uint64_t endpoint, uint64_t by_address, const struct destination *destination,
                 int64_t stopwatch)
{
    struct entry *entry = &entries[index_of(endpoint)];
    if (PEEK(entry->seal) != endpoint + by_address) {
        uint64_t address[2];
        memcpy(address, &destination->address, sizeof address);
        POKE(entry->endpoint, endpoint);
        POKE(entry->address[0], address[0]);
        POKE(entry->address[1], address[1]);
        POKE(entry->port, destination->port);
        POKE(entry->seal, endpoint + by_address);
    }
    if (PEEK(entry->stopwatch) != stopwatch)
        POKE(entry->stopwatch, stopwatch);
}

void recent_dials_note(const struct destination *destination, int64_t stopwatch)
{
    uint64_t by_address = address_key(&destination->address, destination->port);
    note(by_address, by_address, destination, stopwatch);
    if (destination->name[0])
        note(endpoint_of(destination), by_address, destination, stopwatch);
}

bool recent_dials_read(size_t index, struct recent_dial *dial)
{
    struct entry *entry = &entries[index];
    dial->endpoint = PEEK(entry->endpoint);
    if (dial->endpoint == 0)
        return false;
    const uint64_t address[2] = {PEEK(entry->address[0]), PEEK(entry->address[1])};
    memcpy(&dial->address, address, sizeof address);
    dial->port = PEEK(entry->port);
    dial->stopwatch = PEEK(entry->stopwatch);
    if (PEEK(entry->seal) == dial->endpoint + address_key(&dial->address, dial->port))
        return true;
    POKE(entry->seal, 0);
    return false;
}

bool recent_dials_find(uint64_t endpoint, struct recent_dial *dial)
{
    return recent_dials_read(index_of(endpoint), dial) && dial->endpoint == endpoint;
}
