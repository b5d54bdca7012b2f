/* What a call is aimed at, as far as it is known. */
#pragma once

#include "policy/base/address.h"

enum call_kind {
    CALL_CONNECT,
    CALL_GETADDRINFO,
    CALL_SEND,
    CALL_RECV,
    CALL_KIND_COUNT,
    /* The kinds before this have a retry policy. The others are only struck by faults. */
    RETRIED_KIND_COUNT = CALL_RECV
};

struct call_kind_facts {
    char name[12];
    uint8_t stored_number; /* in state files and their keys, so it never changes */
};

extern const struct call_kind_facts call_kinds[CALL_KIND_COUNT];

static inline const char *call_kind_name(enum call_kind kind)
{
    return call_kinds[kind].name;
}

/* CALL_KIND_COUNT if no call has that number. */
enum call_kind call_kind_stored_as(uint32_t stored_number);

static inline unsigned call_kind_bit(enum call_kind kind)
{
    return 1U << kind;
}

enum {
    NAME_SIZE = 256,
    LABEL_SIZE = NAME_SIZE + 16
};

struct destination {
    enum call_kind kind;
    bool has_address;
    bool is_unix;
    bool is_accepted; /* a connection that the program accepted; the address is its own end's */
    bool is_absolute; /* its name ended with a dot, so no search domain was added to it */
    uint16_t port;
    struct address address;
    char name[NAME_SIZE]; /* a host name in lower case, a unix path ("@" if abstract), or "" */
};

void destination_init(struct destination *destination, enum call_kind kind);

/* False for a family other than IPv4, IPv6 and unix, which leaves the destination unknown. */
bool destination_set_sockaddr(struct destination *destination, const struct sockaddr *sockaddr,
                              socklen_t length);

/* Stores the name in lower case and without the root's dot, so that its spellings are equal. */
void destination_set_name(struct destination *destination, struct span name);

/* Printable, as logs and reports show it: db:5432, [::1]:80, unix:/run/db, or * if unknown. */
void destination_format(struct text *text, const struct destination *destination);

/* Equal for destinations of one call with one label. Never 0. */
uint64_t destination_key(const struct destination *destination);
