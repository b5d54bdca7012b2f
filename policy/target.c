#include "policy/target.h"

#include "policy/number.h"

#include <fnmatch.h>
#include <string.h>

static bool parse_port(struct span text, uint16_t *port)
{
    int64_t number;
    if (!number_parse_whole(text, &number) || number < 1 || number > UINT16_MAX)
        return false;
    *port = (uint16_t)number;
    return true;
}

bool split_host_port(struct span text, struct span *host, uint16_t *port)
{
    *host = text;
    *port = 0;
    const char *first = memchr(text.start, ':', text.length);
    const char *last = memrchr(text.start, ':', text.length);
    if (!first)
        return true;
    /* Only brackets or a prefix length can set a port apart from an IPv6 address. */
    struct span before = {text.start, (size_t)(last - text.start)};
    if (first != last && !span_has(before, ']') && !span_has(before, '/'))
        return true;
    *host = before;
    return parse_port(span_from(text, before.length + 1), port);
}

/* ADDRESS, ADDRESS/BITS, [ADDRESS], [ADDRESS]/BITS or [ADDRESS/BITS]. */
static bool parse_block(struct span text, struct target *target)
{
    struct span address;
    if (span_take_prefix(&text, "["))
        span_take_suffix(&text, "]");
    span_next(&text, '/', &address);
    span_take_suffix(&address, "]");
    int64_t width = span_has(address, ':') ? 128 : 32;
    int64_t bits = width;
    if (!address_parse(address, &target->block) ||
        (text.start && !number_parse_whole(text, &bits)) || bits > width)
        return false;
    target->type = TARGET_BLOCK;
    target->prefix_bits = (uint8_t)(128 - width + bits);
    return true;
}

/*
 * What would never match is refused: 10.0.0, 5432 and 10.0.0.1-9, which have no letter, and the
 * .example.com and !db of other tools.
 */
static bool is_name_glob(const char *glob)
{
    return glob[strspn(glob, "abcdefghijklmnopqrstuvwxyz0123456789.-_*?[]!^")] == '\0' &&
           glob[strspn(glob, "0123456789.-")] != '\0' && !strchr(".!^", glob[0]);
}

static bool parse_name(char *text, struct span host, struct target *target)
{
    span_take_suffix(&host, ".");
    for (size_t i = 0; i < host.length; i++)
        text[i] = ascii_lower(text[i]);
    text[host.length] = '\0';
    target->type = TARGET_NAME;
    target->glob = text;
    return host.length < NAME_SIZE && is_name_glob(text);
}

bool target_parse(char *text, size_t length, struct target *target)
{
    struct span rest = {text, length};
    struct span host;
    *target = (struct target){.type = TARGET_ANY_HOST};
    if (span_take_prefix(&rest, "unix:")) {
        text[length] = '\0';
        target->type = TARGET_UNIX;
        /* As a URL, /run/db is unix:///run/db. */
        target->glob = rest.start + (strncmp(rest.start, "///", 3) == 0 ? 2 : 0);
        return rest.length > 0 && rest.length < NAME_SIZE;
    }
    if (length == 0 || !split_host_port(rest, &host, &target->port))
        return false;
    return host.length == 0 || span_is(host, "*") || parse_block(host, target) ||
           parse_name(text, host, target);
}

bool glob_matches(const char *glob, const char *string)
{
    return fnmatch(glob, string, 0) == 0;
}

/* People write 10.0.0.* for a block, so a glob that starts with a digit is tried on addresses. */
static bool name_matches(const char *glob, const struct destination *destination)
{
    if (destination->name[0] && glob_matches(glob, destination->name))
        return true;
    if (!destination->has_address || !ascii_is_digit(glob[0]))
        return false;
    char address[INET6_ADDRSTRLEN];
    struct text text = text_in(address, sizeof address);
    address_format(&text, &destination->address);
    return glob_matches(glob, address);
}

bool target_can_match_lookup(const struct target *target)
{
    return target->type == TARGET_NAME || (target->type == TARGET_ANY_HOST && target->port == 0);
}

enum match target_match(const struct target *target, const struct destination *destination)
{
    if (destination->is_unix != (target->type == TARGET_UNIX))
        return MATCH_NONE;
    /* A lookup has no port: db:5432 covers the lookup of db, but :5432 not every lookup. */
    bool ignores_port = destination->kind == CALL_GETADDRINFO && target->type == TARGET_NAME;
    if (target->port && target->port != destination->port && !ignores_port)
        return MATCH_NONE;
    switch (target->type) {
    case TARGET_ANY_HOST:
        return MATCH_BROAD;
    case TARGET_NAME:
    case TARGET_UNIX:
        return name_matches(target->glob, destination) ? MATCH_NAMED : MATCH_NONE;
    case TARGET_BLOCK:
        break;
    }
    if (!destination->has_address ||
        !address_in_block(&destination->address, &target->block, target->prefix_bits))
        return MATCH_NONE;
    return target->prefix_bits == 128 ? MATCH_ADDRESS : MATCH_NAMED;
}
