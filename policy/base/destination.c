#include "policy/base/destination.h"

#include "policy/base/hash.h"

#include <string.h>
#include <sys/un.h>

/* Number 3 is taken: state files give it to fault rules. */
const struct call_kind_facts call_kinds[CALL_KIND_COUNT] = {
    [CALL_CONNECT] = {"connect", 0},
    [CALL_GETADDRINFO] = {"getaddrinfo", 1},
    [CALL_SEND] = {"send", 2},
    [CALL_RECV] = {"recv", 4},
};

enum call_kind call_kind_stored_as(uint32_t stored_number)
{
    enum call_kind kind = 0;
    while (kind < CALL_KIND_COUNT && call_kinds[kind].stored_number != stored_number)
        kind++;
    return kind;
}

void destination_init(struct destination *destination, enum call_kind kind)
{
    /* The name's tail is left alone: this runs on every healthy call. */
    memset(destination, 0, offsetof(struct destination, name) + 1);
    destination->kind = kind;
}

static bool set_unix_path(struct destination *destination, const struct sockaddr *sockaddr,
                          socklen_t length)
{
    struct sockaddr_un local = {0};
    if (!sockaddr || length <= offsetof(struct sockaddr_un, sun_path) || length > sizeof local)
        return false;
    memcpy(&local, (const void *)sockaddr, length);
    if (local.sun_family != AF_UNIX)
        return false;
    if (local.sun_path[0] == '\0')
        local.sun_path[0] = '@';
    struct span path = {local.sun_path, strnlen(local.sun_path, sizeof local.sun_path)};
    destination->is_unix = span_copy(path, destination->name, sizeof destination->name);
    return true;
}

bool destination_set_sockaddr(struct destination *destination, const struct sockaddr *sockaddr,
                              socklen_t length)
{
    destination->has_address =
        address_from_sockaddr(sockaddr, length, &destination->address, &destination->port);
    return destination->has_address || set_unix_path(destination, sockaddr, length);
}

void destination_set_name(struct destination *destination, struct span name)
{
    destination->is_absolute = name.length > 1 && span_take_suffix(&name, ".");
    size_t length = name.length < NAME_SIZE ? name.length : NAME_SIZE - 1;
    for (size_t i = 0; i < length; i++)
        destination->name[i] = ascii_lower(name.start[i]);
    destination->name[length] = '\0';
}

void destination_format(struct text *text, const struct destination *destination)
{
    if (destination->is_accepted)
        text_add(text, "listen:");
    if (destination->is_unix)
        text_add(text, "unix:");
    if (destination->name[0])
        text_add_printable(text, span_of(destination->name));
    else if (destination->has_address) {
        bool bracketed = !address_is_ipv4(&destination->address);
        text_add(text, bracketed ? "[" : "");
        address_format(text, &destination->address);
        text_add(text, bracketed ? "]" : "");
    } else
        text_add(text, "*");
    if (destination->has_address)
        text_printf(text, ":%u", destination->port);
}

uint64_t destination_key(const struct destination *destination)
{
    uint64_t host = destination->name[0] ? hash_span(span_of(destination->name))
                                         : address_hash(&destination->address);
    uint64_t rest = destination->port | call_kinds[destination->kind].stored_number << 16 |
                    destination->is_unix << 20 | destination->is_accepted << 21;
    return hash_mix(host, rest) | UINT64_C(1) << 63;
}
