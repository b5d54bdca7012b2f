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

/* Whether a rule or a fault picks out this name, for any call. */
bool resolver_name_has_rule(const char *name);

/* False if /etc/hosts does not have the name. */
bool resolver_find_in_hosts(const char *name, struct answer *answer);

/* Gives a connect's destination its name: one that we saw looked up, or else one of /etc/hosts. */
void resolver_name_destination(struct destination *destination);
