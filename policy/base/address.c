#include "policy/base/address.h"

#include "policy/base/hash.h"

#include <arpa/inet.h>
#include <string.h>

enum {
    IPV4_OFFSET = 12
};

struct address address_from_bytes(int family, const void *bytes)
{
    struct address address = {.in6.s6_addr = {[10] = 0xff, [11] = 0xff}};
    if (family == AF_INET)
        memcpy(&address.in6.s6_addr[IPV4_OFFSET], bytes, sizeof(struct in_addr));
    else
        memcpy(&address.in6, bytes, sizeof address.in6);
    return address;
}

bool address_from_sockaddr(const struct sockaddr *sockaddr, socklen_t length,
                           struct address *address, uint16_t *port)
{
    /* A program's sockaddr need not be aligned, and the kernel lets it omit sin6_scope_id. */
    const size_t shortest_in6 = offsetof(struct sockaddr_in6, sin6_scope_id);
    union inet_sockaddr copy;
    if (!sockaddr || length < sizeof copy.in4)
        return false;
    memcpy(&copy, (const void *)sockaddr, sizeof copy.in4);
    if (copy.any.sa_family == AF_INET)
        *address = address_from_bytes(AF_INET, &copy.in4.sin_addr);
    else if (copy.any.sa_family == AF_INET6 && length >= shortest_in6)
        *address = address_from_bytes(AF_INET6, (const char *)sockaddr +
                                                    offsetof(struct sockaddr_in6, sin6_addr));
    else
        return false;
    *port = ntohs(copy.in4.sin_port);
    return true;
}

void address_to_sockaddr(const struct address *address, uint16_t port,
                         union inet_sockaddr *sockaddr)
{
    if (sockaddr->any.sa_family == AF_INET) {
        memcpy(&sockaddr->in4.sin_addr, &address->in6.s6_addr[IPV4_OFFSET], sizeof(struct in_addr));
        sockaddr->in4.sin_port = htons(port);
    } else {
        sockaddr->in6.sin6_addr = address->in6;
        sockaddr->in6.sin6_port = htons(port);
    }
}

union inet_sockaddr address_as_sockaddr(const struct address *address, uint16_t port)
{
    union inet_sockaddr sockaddr = {.in6.sin6_family =
                                        address_is_ipv4(address) ? AF_INET : AF_INET6};
    address_to_sockaddr(address, port, &sockaddr);
    return sockaddr;
}

socklen_t inet_sockaddr_length(const union inet_sockaddr *sockaddr)
{
    return sockaddr->any.sa_family == AF_INET ? sizeof sockaddr->in4 : sizeof sockaddr->in6;
}

struct address address_loopback(bool ipv4)
{
    return ipv4 ? address_from_bytes(AF_INET, (const uint8_t[]){127, 0, 0, 1})
                : (struct address){.in6.s6_addr = {[15] = 1}};
}

bool address_parse(struct span text, struct address *address)
{
    char string[INET6_ADDRSTRLEN];
    struct in6_addr bytes;
    int family = span_has(text, ':') ? AF_INET6 : AF_INET;
    if (!span_copy(text, string, sizeof string) || inet_pton(family, string, &bytes) != 1)
        return false;
    *address = address_from_bytes(family, &bytes);
    return true;
}

void address_format(struct text *text, const struct address *address)
{
    char string[INET6_ADDRSTRLEN] = "";
    bool ipv4 = address_is_ipv4(address);
    inet_ntop(ipv4 ? AF_INET : AF_INET6, &address->in6.s6_addr[ipv4 ? IPV4_OFFSET : 0], string,
              sizeof string);
    text_add(text, string);
}

bool address_is_ipv4(const struct address *address)
{
    return IN6_IS_ADDR_V4MAPPED(&address->in6);
}

bool address_is_unspecified(const struct address *address)
{
    struct address any_ipv4 = address_from_bytes(AF_INET, &(struct in_addr){0});
    return IN6_IS_ADDR_UNSPECIFIED(&address->in6) || address_equals(address, &any_ipv4);
}

bool address_is_loopback(const struct address *address)
{
    return address_is_ipv4(address) ? address->in6.s6_addr[IPV4_OFFSET] == IN_LOOPBACKNET
                                    : IN6_IS_ADDR_LOOPBACK(&address->in6);
}

bool address_is_link_local(const struct address *address)
{
    const uint8_t *ipv4 = &address->in6.s6_addr[IPV4_OFFSET];
    return address_is_ipv4(address) ? ipv4[0] == 169 && ipv4[1] == 254
                                    : IN6_IS_ADDR_LINKLOCAL(&address->in6);
}

bool address_equals(const struct address *a, const struct address *b)
{
    return memcmp(a->in6.s6_addr, b->in6.s6_addr, sizeof a->in6.s6_addr) == 0;
}

bool address_in_block(const struct address *address, const struct address *block, int prefix_bits)
{
    size_t whole_bytes = (size_t)prefix_bits / 8;
    const uint8_t *left = address->in6.s6_addr;
    const uint8_t *right = block->in6.s6_addr;
    if (address_is_ipv4(address) != address_is_ipv4(block) || memcmp(left, right, whole_bytes) != 0)
        return false;
    return prefix_bits % 8 == 0 ||
           (left[whole_bytes] ^ right[whole_bytes]) >> (8 - prefix_bits % 8) == 0;
}

uint64_t address_hash(const struct address *address)
{
    uint64_t halves[2];
    memcpy(halves, address->in6.s6_addr, sizeof halves);
    return hash_mix(hash_mix(0, halves[0]), halves[1]);
}
