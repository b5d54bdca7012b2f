/* DNS messages, read with libresolv. */
#pragma once

#include "policy/names.h"

#include <arpa/nameser.h>

/* A query, or the reply to one of our own, which asks for no more room than this. */
struct dns_message {
    size_t size;
    unsigned char bytes[NS_PACKETSZ];
};

enum dns_type {
    DNS_A,
    DNS_AAAA,
    DNS_OTHER,
    DNS_ADDRESS_TYPES = DNS_OTHER
};

struct dns_question {
    char name[NAME_SIZE]; /* in lower case, and without the root's dot */
    enum dns_type type;
};

struct dns_reply {
    struct dns_question question;
    int error; /* as getaddrinfo would put it; 0 also if the reply is truncated */
    struct answer answer;
};

/* These two are false unless it is a plain message with one question. */
bool dns_read_query(const struct dns_message *query, struct dns_question *question);
bool dns_read_reply(const unsigned char *bytes, size_t size, struct dns_reply *reply);

bool dns_make_query(const struct dns_question *question, uint16_t id, struct dns_message *query);

/* An empty reply that gives `error`, or with 0 says "truncated: ask again by TCP". */
struct dns_message dns_make_reply(const struct dns_message *query, int error);

/* Whether asking again, or asking another server, would be pointless for a resolver. */
bool dns_is_definite(int error);
