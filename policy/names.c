#include "policy/names.h"

#include "policy/base/hash.h"
#include "policy/base/number.h"

#include <string.h>

#define PEEK(field) atomic_load_explicit(&(field), memory_order_acquire)
#define POKE(field, value) atomic_store_explicit(&(field), value, memory_order_release)

enum {
    NAME_WORD = offsetof(struct name_record, name) / sizeof(uint32_t)
};

union record_words {
    struct name_record record;
    uint32_t words[sizeof(struct name_record) / sizeof(uint32_t)];
};

/* One address of an answer, as a tag describes it. */
struct entry {
    const char *name;
    uint64_t name_hash;
    uint64_t address_hash;
    uint64_t answer_hash;
    uint32_t port;
    uint32_t stamp;
    const struct answer *answer;
    size_t position;
};

bool answer_has(const struct answer *answer, const struct address *address)
{
    for (size_t i = 0; i < answer->count; i++)
        if (address_equals(&answer->addresses[i], address))
            return true;
    return false;
}

void answer_add(struct answer *answer, const struct address *address)
{
    if (answer->count < MAX_ANSWER_ADDRESSES && !answer_has(answer, address))
        answer->addresses[answer->count++] = *address;
}

static bool is_older(uint32_t stamp, uint32_t other)
{
    return (int32_t)(stamp - other) < 0;
}

static bool describes(struct name_tag *tag, const struct entry *entry)
{
    return PEEK(tag->address_hash) == entry->address_hash &&
           PEEK(tag->name_hash) == entry->name_hash && PEEK(tag->port) == entry->port;
}

/* Ways fill in order and are never emptied, so the first unused one ends the search. */
static int way_to_write(struct name_tag *set, const struct entry *entry)
{
    int oldest = 0;
    for (int way = 0; way < NAME_WAYS; way++) {
        if (PEEK(set[way].version) == 0 || describes(&set[way], entry))
            return way;
        if (is_older(PEEK(set[way].stamp), PEEK(set[oldest].stamp)))
            oldest = way;
    }
    return oldest;
}

static void write_entry(struct name_tag *tag, _Atomic uint32_t *words, const struct entry *entry)
{
    uint32_t version = PEEK(tag->version);
    if (version % 2 || !atomic_compare_exchange_strong(&tag->version, &version, version + 1))
        return;
    const struct answer *answer = entry->answer;
    union record_words copy = {.words = {0}};
    struct other_addresses *others = &copy.record.others;
    others->count = (uint16_t)smaller((int64_t)answer->count - 1, MAX_OTHER_ADDRESSES);
    others->has_more = answer->count - 1 - entry->position > MAX_OTHER_ADDRESSES;
    for (size_t i = 0; i < others->count; i++)
        others->each[i] = answer->addresses[(entry->position + 1 + i) % answer->count];
    span_copy(span_of(entry->name), copy.record.name, sizeof copy.record.name);
    for (size_t i = 0; i < sizeof copy.words / sizeof copy.words[0]; i++)
        POKE(words[i], copy.words[i]);
    POKE(tag->address_hash, entry->address_hash);
    POKE(tag->name_hash, entry->name_hash);
    POKE(tag->answer_hash, entry->answer_hash);
    POKE(tag->port, entry->port);
    POKE(tag->version, version + 2);
}

static void remember_entry(struct names *names, const struct entry *entry)
{
    size_t set = entry->address_hash % NAME_SETS;
    int way = way_to_write(names->tags[set], entry);
    struct name_tag *tag = &names->tags[set][way];
    if (!describes(tag, entry) || PEEK(tag->answer_hash) != entry->answer_hash)
        write_entry(tag, names->records[set][way], entry);
    POKE(tag->stamp, entry->stamp);
}

uint64_t names_remember(struct names *names, const char *name, const struct answer *answer)
{
    struct entry entry = {
        .name = name,
        .name_hash = hash_span(span_of(name)),
        .port = answer->port,
        .answer = answer,
        .stamp = atomic_fetch_add_explicit(&names->lookups, 1, memory_order_relaxed) + 1,
    };
    for (size_t i = 0; answer->count > 1 && i < answer->count; i++)
        entry.answer_hash = hash_mix(entry.answer_hash, address_hash(&answer->addresses[i]));
    for (; entry.position < answer->count; entry.position++) {
        entry.address_hash = address_hash(&answer->addresses[entry.position]);
        remember_entry(names, &entry);
    }
    return entry.name_hash;
}

static int best_way(struct name_tag *set, uint64_t address_hash, uint16_t port,
                    uint64_t preferred_name_hash)
{
    int best = -1;
    int best_score = -1;
    for (int way = 0; way < NAME_WAYS && PEEK(set[way].version) != 0; way++) {
        if (PEEK(set[way].address_hash) != address_hash)
            continue;
        uint32_t its_port = PEEK(set[way].port);
        int score = 2 * (its_port == port || its_port == 0) +
                    (PEEK(set[way].name_hash) == preferred_name_hash);
        if (score > best_score ||
            (score == best_score && is_older(PEEK(set[best].stamp), PEEK(set[way].stamp)))) {
            best = way;
            best_score = score;
        }
    }
    return best;
}

/* Stops after the word that ends the name: what follows its terminator is zero too. */
static void read_record(_Atomic uint32_t *words, size_t first_word, union record_words *copy)
{
    for (size_t i = first_word; i < sizeof copy->words / sizeof copy->words[0]; i++) {
        copy->words[i] = PEEK(words[i]);
        if (i >= NAME_WORD && ((const char *)&copy->words[i])[sizeof(uint32_t) - 1] == '\0')
            return;
    }
}

static bool read_entry(struct names *names, uint64_t hash, int way, size_t first_word,
                       union record_words *copy)
{
    struct name_tag *tag = &names->tags[hash % NAME_SETS][way];
    uint32_t version = PEEK(tag->version);
    read_record(names->records[hash % NAME_SETS][way], first_word, copy);
    return version % 2 == 0 && PEEK(tag->address_hash) == hash && PEEK(tag->version) == version;
}

bool names_recall(struct names *names, uint64_t preferred_name_hash,
                  struct destination *destination)
{
    uint64_t hash = address_hash(&destination->address);
    int way = best_way(names->tags[hash % NAME_SETS], hash, destination->port, preferred_name_hash);
    union record_words copy;
    return way >= 0 && read_entry(names, hash, way, NAME_WORD, &copy) &&
           span_copy(span_of(copy.record.name), destination->name, sizeof destination->name);
}

void names_recall_others(struct names *names, const struct destination *destination,
                         struct other_addresses *others)
{
    uint64_t hash = address_hash(&destination->address);
    int way = best_way(names->tags[hash % NAME_SETS], hash, destination->port,
                       hash_span(span_of(destination->name)));
    union record_words copy;
    bool is_known = way >= 0 && read_entry(names, hash, way, 0, &copy) &&
                    strcmp(copy.record.name, destination->name) == 0;
    *others = is_known ? copy.record.others : (struct other_addresses){0};
}
