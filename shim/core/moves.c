#include "shim/core/moves.h"

#include "shim/core/known_names.h"
#include "shim/core/log.h"
#include "shim/os/clock.h"

enum {
    REMEMBERED_LOOKUPS = 16
};

/* All the sockets that wait for one destination share its lookups. */
struct relookup {
    uint64_t key;
    int64_t asked_ns;
    int64_t answered_ns;
    struct answer answer;
};

static struct relookup relookups[REMEMBERED_LOOKUPS];

/* The entry for `key`, or else the oldest. */
static struct relookup *find(uint64_t key)
{
    struct relookup *oldest = relookups;
    for (struct relookup *entry = relookups; entry < relookups + REMEMBERED_LOOKUPS; entry++) {
        if (entry->key == key)
            return entry;
        if (entry->asked_ns < oldest->asked_ns)
            oldest = entry;
    }
    return oldest;
}

static struct relookup *claim(uint64_t key, int64_t now_ns)
{
    struct relookup *entry = find(key);
    if (entry->key != key)
        entry->answered_ns = 0;
    entry->key = key;
    entry->asked_ns = now_ns;
    return entry;
}

static bool follows_name(const struct retry *retry)
{
    return retry->policy.resolve_ns != OFF && retry->destination.has_address &&
           retry->destination.name[0];
}

bool moves_claim_lookup(const struct call *call, int64_t now_ns)
{
    const struct retry *retry = &call->retry;
    if (!follows_name(retry) || now_ns >= retry_deadline_ns(retry))
        return false;
    uint64_t key = destination_key(&retry->destination);
    const struct relookup *entry = find(key);
    int64_t last_ns = larger(retry->started_ns, entry->key == key ? entry->asked_ns : 0);
    if (now_ns - last_ns < retry->policy.resolve_ns)
        return false;
    claim(key, now_ns);
    return true;
}

void moves_note_answer(const struct destination *destination, struct answer *answer, int64_t now_ns)
{
    struct relookup *entry = claim(destination_key(destination), now_ns);
    if (!answer)
        return;
    answer->port = destination->port;
    known_names_remember(destination->name, answer);
    entry->answer = *answer;
    entry->answered_ns = now_ns;
}

static void move(struct dial *dial, const struct address *address)
{
    struct retry *retry = &dial_call(dial)->retry;
    dial_move(dial, address);
    dial_call(dial)->health_key = call_health_key(&retry->destination);
    char buffer[INET6_ADDRSTRLEN];
    struct text text = text_in(buffer, sizeof buffer);
    address_format(&text, address);
    log_call(LOG_LEVEL_INFO, "move", &(struct log_subject){retry, clock_now_ns(), false},
             "the name has moved to %s", buffer);
}

void moves_apply(struct dial *dial)
{
    const struct retry *retry = &dial_call(dial)->retry;
    if (!dial_is_waiting(dial) || !follows_name(retry))
        return;
    const struct address *present = &retry->destination.address;
    uint64_t key = destination_key(&retry->destination);
    const struct relookup *entry = find(key);
    if (entry->key != key || entry->answered_ns < retry->started_ns ||
        answer_has(&entry->answer, present))
        return;
    for (size_t i = 0; i < entry->answer.count; i++) {
        const struct address *address = &entry->answer.addresses[i];
        if (address_is_ipv4(address) == address_is_ipv4(present) &&
            !address_is_link_local(address)) {
            move(dial, address);
            return;
        }
    }
}
