/* What a call is aimed at, as far as it is known. */
#pragma once

#include "policy/address.h"
#include "policy/call_kind.h"

enum {
    NAME_SIZE = 256,
    LABEL_SIZE = NAME_SIZE + 16
};

struct destination {
    enum call_kind kind;
    bool has_address;
    bool is_unix;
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
