/* An IP address. IPv4 is held in its mapped form, so the two spellings of one address are equal. */
#pragma once

#include "policy/base/text.h"

#include <netinet/in.h>
#include <stdint.h>

struct address {
    struct in6_addr in6;
};

union inet_sockaddr {
    struct sockaddr any;
    struct sockaddr_in in4;
    struct sockaddr_in6 in6;
};

/* `bytes` is a struct in_addr or a struct in6_addr, as `family` says. */
struct address address_from_bytes(int family, const void *bytes);

/* False unless `sockaddr` is a whole IPv4 or IPv6 socket address. */
bool address_from_sockaddr(const struct sockaddr *sockaddr, socklen_t length,
                           struct address *address, uint16_t *port);

/* Replaces the address and the port of `sockaddr`, whose family stays as it is. */
void address_to_sockaddr(const struct address *address, uint16_t port,
                         union inet_sockaddr *sockaddr);

/* The plain socket address for `address`: AF_INET unless it is native IPv6. */
union inet_sockaddr address_as_sockaddr(const struct address *address, uint16_t port);
socklen_t inet_sockaddr_length(const union inet_sockaddr *sockaddr);

struct address address_loopback(bool ipv4);
bool address_parse(struct span text, struct address *address);
void address_format(struct text *text, const struct address *address);

bool address_is_ipv4(const struct address *address);
bool address_is_unspecified(const struct address *address);
bool address_is_loopback(const struct address *address);
bool address_is_link_local(const struct address *address);
bool address_equals(const struct address *a, const struct address *b);

/* `prefix_bits` counts from the start of the 128-bit form. */
bool address_in_block(const struct address *address, const struct address *block, int prefix_bits);
uint64_t address_hash(const struct address *address);
