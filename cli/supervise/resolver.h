/* What /etc/resolv.conf and /etc/hosts say. Each is read again when it changes. */
#pragma once

#include "policy/names.h"

#include <resolv.h>

struct resolver {
    size_t server_count;
    union inet_sockaddr servers[MAXNS];
    size_t suffix_count;
    char suffixes[MAXDNSRCH][NAME_SIZE]; /* the search list */
    int ndots;
    int attempts;
    int64_t timeout_ns; /* of one attempt at one server */
};

extern struct resolver resolver;

/* Which of the nameservers this is, or -1. It also brings `resolver` up to date. */
int resolver_find_server(const struct destination *destination);

/* A non-blocking datagram socket that is connected to that server, or -1. */
int resolver_connect(size_t server);

/* A candidate is a name with the suffix of that number, or after the last suffix with none. */

/* The name that the program gave, if it asks for that candidate. False if it cannot be. */
bool resolver_strip_suffix(const char *asked, int candidate, char name[NAME_SIZE]);

/* Its place in the order in which a resolver tries them. */
int resolver_rank(const char *name, int candidate);

/* From a lookup's first question, which can be the same for db and db.example.com. */
void resolver_guess_name(const char *asked, char name[NAME_SIZE]);

/* False if /etc/hosts does not have the name. */
bool resolver_find_in_hosts(const char *name, struct answer *answer);

/* Gives a connect's destination its name: one that we saw looked up, or else one of /etc/hosts. */
void resolver_name_destination(struct destination *destination);
