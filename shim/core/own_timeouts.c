#include "shim/core/own_timeouts.h"

#include "shim/core/recent_dials.h"
#include "shim/core/timers.h"

enum {
    REMEMBERED_DESTINATIONS = 128
};

static struct entry {
    uint64_t key;
    struct patience patience;
} entries[REMEMBERED_DESTINATIONS];

/* NULL if the program's time-out is none of our business. */
static struct patience *patience_for(const struct call *call)
{
    const struct retry *retry = &call->retry;
    if (retry->destination.kind != CALL_CONNECT || retry->match >= MATCH_NAMED)
        return NULL;
    uint64_t key = destination_key(&retry->destination) + (uint64_t)call->pid;
    struct entry *entry = &entries[key % REMEMBERED_DESTINATIONS];
    if (entry->key != key)
        *entry = (struct entry){.key = key};
    return &entry->patience;
}

/* A call may be dropped because another has got through, or has gone to another address. */
static bool may_have_lost_race(const struct call *call, uint64_t successes)
{
    const struct destination *own = &call->retry.destination;
    struct recent_dial latest;
    return successes != call->earlier_successes ||
           (recent_dials_find(endpoint_of(own), &latest) &&
            !address_equals(&latest.address, &own->address));
}

void own_timeouts_note_abandoned(const struct call *call, uint64_t successes, int64_t now_ns)
{
    struct patience *patience = patience_for(call);
    if (!patience || call->retry.error == 0 || may_have_lost_race(call, successes))
        return;
    bool was_confirmed = patience->is_confirmed && patience->timeout_ns != 0;
    patience_note_abandoned(patience, call->retry.started_ns, successes, now_ns);
    /* Only then does it come to hold for calls that wait already. */
    if (patience->is_confirmed && !was_confirmed)
        timers_break_up_lines(now_ns);
}

int64_t own_timeouts_end_ns(const struct call *call, uint64_t successes, int64_t now_ns)
{
    struct patience *patience = patience_for(call);
    if (!patience)
        return UNLIMITED;
    patience_note_waiting(patience, now_ns - call->retry.started_ns);
    return patience_end_ns(patience, call->retry.started_ns, successes);
}

bool own_timeouts_have_struck(const struct call *call)
{
    const struct patience *patience = patience_for(call);
    return patience && patience->timeout_ns != 0 && patience->learnt_ns >= call->retry.started_ns;
}
