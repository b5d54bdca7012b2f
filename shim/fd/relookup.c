#include "shim/fd/relookup.h"

#include "shim/core/known_names.h"
#include "shim/core/log.h"
#include "shim/core/process.h"
#include "shim/fd/lookup.h"
#include "shim/os/clock.h"
#include "shim/os/signals.h"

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

static bool follows_name(struct dial *dial)
{
    const struct retry *retry = &dial_call(dial)->retry;
    return dial_is_waiting(dial) && retry->policy.resolve_ns != OFF && retry->destination.name[0];
}

__attribute__((noinline)) static void look_up(struct destination destination, uint64_t key,
                                              const sigset_t *program_mask)
{
    struct answer answer;
    lock_leave();
    signals_release(program_mask);
    bool is_answered = lookup_once(destination.name, &answer);
    signals_hold(NULL);
    lock_enter();
    struct relookup *entry = claim(key, clock_now_ns());
    if (!is_answered)
        return;
    answer.port = destination.port;
    known_names_remember(destination.name, &answer);
    entry->answer = answer;
    entry->answered_ns = entry->asked_ns;
}

bool relookup_if_due(struct dial *dial, int64_t now_ns, const sigset_t *program_mask)
{
    const struct retry *retry = &dial_call(dial)->retry;
    if (!follows_name(dial) || now_ns < dial_status(dial).wake_ns ||
        now_ns >= retry_deadline_ns(retry))
        return false;
    uint64_t key = dial_call(dial)->health_key;
    const struct relookup *entry = find(key);
    int64_t last_ns = larger(retry->started_ns, entry->key == key ? entry->asked_ns : 0);
    if (now_ns - last_ns < retry->policy.resolve_ns)
        return false;
    claim(key, now_ns);
    look_up(retry->destination, key, program_mask);
    return true;
}

static void move(struct dial *dial, const struct address *address)
{
    struct retry *retry = &dial_call(dial)->retry;
    dial_move(dial, address);
    char buffer[INET6_ADDRSTRLEN];
    struct text text = text_in(buffer, sizeof buffer);
    address_format(&text, address);
    log_call(LOG_LEVEL_INFO, "move", &(struct log_subject){retry, clock_now_ns(), false},
             "the name has moved to %s", buffer);
}

void relookup_apply(struct dial *dial)
{
    if (!follows_name(dial))
        return;
    const struct address *present = &dial_call(dial)->retry.destination.address;
    const struct relookup *entry = find(dial_call(dial)->health_key);
    if (entry->key != dial_call(dial)->health_key ||
        entry->answered_ns < dial_call(dial)->retry.started_ns ||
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
