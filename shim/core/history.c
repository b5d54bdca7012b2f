#include "shim/core/history.h"

#include "shim/core/faults.h"
#include "shim/os/clock.h"

#include <stdatomic.h>

#define LATELY_NS MINUTE

enum {
    DESTINATIONS = 256
};

static struct failure {
    _Atomic uint64_t key;
    _Atomic int64_t stopwatch;
    int64_t handshake_ns;
} failures[DESTINATIONS];
/* Spares a healthy process the table's pages. */
static _Atomic bool has_failures;

static struct acquaintance {
    _Atomic uint64_t protocol; /* plus the destination's fingerprint */
    int64_t probe_due_ns;
} acquaintances[DESTINATIONS];

static struct failure *failure_of(const struct destination *destination)
{
    uint64_t key = destination_key(destination);
    struct failure *failure = &failures[key % DESTINATIONS];
    return failure->key == key ? failure : NULL;
}

void history_note_failure(const struct destination *destination)
{
    if (history_says_protocol(destination, PROTOCOL_NOT_REPLAYED))
        history_note_protocol(destination, PROTOCOL_UNKNOWN);
    uint64_t key = destination_key(destination);
    struct failure *failure = &failures[key % DESTINATIONS];
    failure->stopwatch = stopwatch_start();
    failure->handshake_ns = 0;
    failure->key = key;
    has_failures = true;
}

void history_forget_failure(const struct destination *destination)
{
    struct failure *failure = failure_of(destination);
    if (failure)
        failure->stopwatch = stopwatch_start() - LATELY_NS;
}

bool history_has_lately_failed(const struct destination *destination)
{
    const struct failure *failure = has_failures ? failure_of(destination) : NULL;
    return failure && stopwatch_start() - failure->stopwatch < LATELY_NS;
}

void history_note_handshake(const struct destination *destination, int64_t now_ns)
{
    struct failure *failure = failure_of(destination);
    if (failure)
        failure->handshake_ns = now_ns;
}

bool history_saw_handshake(const struct destination *destination, int64_t since_ns)
{
    const struct failure *failure = failure_of(destination);
    return failure && failure->handshake_ns > since_ns;
}

static uint64_t fingerprint_of(const struct destination *destination)
{
    uint64_t place = hash_mix(destination_key(destination), address_hash(&destination->address));
    return hash_mix(place, faults_version);
}

static struct acquaintance *acquaintance_of(const struct destination *destination)
{
    return &acquaintances[fingerprint_of(destination) % DESTINATIONS];
}

void history_note_protocol(const struct destination *destination, enum protocol protocol)
{
    if (history_says_protocol(destination, protocol))
        return;
    acquaintance_of(destination)->protocol = fingerprint_of(destination) + protocol;
    acquaintance_of(destination)->probe_due_ns = 0;
}

bool history_says_protocol(const struct destination *destination, enum protocol protocol)
{
    return acquaintance_of(destination)->protocol == fingerprint_of(destination) + protocol;
}

void history_note_probe(const struct destination *destination, int64_t now_ns)
{
    acquaintance_of(destination)->probe_due_ns = now_ns + LATELY_NS;
}

bool history_was_lately_probed(const struct destination *destination, int64_t now_ns)
{
    return now_ns < acquaintance_of(destination)->probe_due_ns;
}
