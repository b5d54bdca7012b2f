/*
 * A program's lookup of one name, put together from its DNS queries: two types, for each suffix of
 * the search list, to each server. It is one call to the runtime, as getaddrinfo is in the library.
 *
 * While all goes well we only listen. One failed query proves nothing, since another suffix, type
 * or server may answer. So after a failure that could be retried we ask all of them at once, and
 * that is an attempt. Such failures are held until the call ends. The lock must be held.
 */
#pragma once

#include "cli/supervise/caller.h"
#include "cli/supervise/dns.h"
#include "cli/supervise/loop.h"

struct lookup;

/* A query of the program's. Its task is woken when the lookup stops holding. */
struct lookup_member {
    struct task task;
    struct lookup *lookup;
    struct lookup_member *next;
};

enum lookup_manner {
    LOOKUP_LISTEN, /* we are shown the replies */
    LOOKUP_ASK,    /* we are not */
    LOOKUP_LEARN   /* the library retries it, and we need only the addresses */
};

void lookup_join(struct lookup_member *member, const struct caller *caller,
                 const struct dns_question *question, enum lookup_manner manner, int64_t now_ns);
void lookup_leave(struct lookup_member *member, int64_t now_ns);

/* What a member's query got. */
void lookup_hear(struct lookup *lookup, const struct dns_reply *reply, int64_t now_ns);
/* It has got nothing for a while. */
void lookup_hear_silence(struct lookup *lookup, int64_t now_ns);
/* The program has what it asked for, so the same question again would be a new lookup. */
void lookup_settle(struct lookup *lookup, const struct dns_question *question);

/* Whether it is making attempts of its own. */
bool lookup_is_holding(const struct lookup *lookup);
/* Whether the program may not have a reply with this error yet. With 0: may not even ask. */
bool lookup_holds_back(const struct lookup *lookup, int error);
/* Whether it has held for more than a first attempt, which may yet find that all is well. */
bool lookup_is_known_to_wait(const struct lookup *lookup);
/* Whether it has ended with addresses, or with the news that there are none. */
bool lookup_has_definite_outcome(const struct lookup *lookup);
/* The error that a fault or a hook has ended it with, which no server will give; or 0. */
int lookup_made_up_error(const struct lookup *lookup);
/* A reply with addresses that we got for this very question, or NULL. */
const struct dns_message *lookup_good_reply(const struct lookup *lookup,
                                            const struct dns_question *question);

/* How long a server may be silent before that counts as a failure. A later reply still counts. */
#define LOOKUP_SILENCE_NS SECOND

/* For `resolve`: asks once for the name of a connect's destination, and tells shim/core/moves.h. */
void lookup_again(const struct destination *destination, int64_t now_ns);

/*
 * The process has gone on to a connect or another name, so a failed lookup of its own is over.
 * Takes the lock if there is one.
 */
void lookups_note_next_call(pid_t pid);

/* Counts the lookups of processes that have ended. */
void lookups_drop_departed(int64_t now_ns);
