#include "policy/config/rule.h"

#include "policy/base/glob.h"
#include "policy/base/number.h"
#include "policy/base/url.h"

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
static bool parse_block(struct span text, struct pattern *pattern)
{
    struct span address;
    if (span_take_prefix(&text, "["))
        span_take_suffix(&text, "]");
    span_next(&text, '/', &address);
    span_take_suffix(&address, "]");
    int64_t width = span_has(address, ':') ? 128 : 32;
    int64_t bits = width;
    if (!address_parse(address, &pattern->block) ||
        (text.start && !number_parse_whole(text, &bits)) || bits > width)
        return false;
    pattern->type = PATTERN_BLOCK;
    pattern->prefix_bits = (uint8_t)(128 - width + bits);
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

static bool parse_name(char *text, struct span host, struct pattern *pattern)
{
    span_take_suffix(&host, ".");
    for (size_t i = 0; i < host.length; i++)
        text[i] = ascii_lower(host.start[i]);
    text[host.length] = '\0';
    pattern->type = PATTERN_NAME;
    pattern->glob = text;
    pattern->is_dotted = strchr(text, '.') && !strchr("*?]", text[host.length - 1]);
    return host.length < NAME_SIZE && is_name_glob(text);
}

bool pattern_parse(char *text, size_t length, struct pattern *pattern)
{
    struct span rest = {text, length};
    struct span host;
    *pattern = (struct pattern){.type = PATTERN_ANY_HOST};
    if (url_take_unix_prefix(&rest)) {
        text[length] = '\0';
        pattern->type = PATTERN_UNIX;
        pattern->glob = rest.start;
        return rest.length > 0 && rest.length < NAME_SIZE;
    }
    struct url url = url_split(rest);
    if (url.host_port.length == 0 || !split_host_port(url.host_port, &host, &pattern->port))
        return false;
    pattern->port = pattern->port ? pattern->port : url.usual_port;
    return host.length == 0 || span_is(host, "*") || parse_block(host, pattern) ||
           parse_name(text, host, pattern);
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

bool pattern_can_match_lookup(const struct pattern *pattern)
{
    return !pattern->is_local && (pattern->type == PATTERN_NAME ||
                                  (pattern->type == PATTERN_ANY_HOST && pattern->port == 0));
}

/* A lookup has no port: db:5432 covers the lookup of db, but :5432 not every lookup. */
static bool port_matches(const struct pattern *pattern, const struct destination *destination)
{
    return !pattern->port || pattern->port == destination->port ||
           (destination->kind == CALL_GETADDRINFO && pattern->type == PATTERN_NAME);
}

enum match pattern_match(const struct pattern *pattern, const struct destination *destination)
{
    if (destination->is_unix != (pattern->type == PATTERN_UNIX) ||
        destination->is_accepted != pattern->is_local || !port_matches(pattern, destination))
        return MATCH_NONE;
    switch (pattern->type) {
    case PATTERN_ANY_HOST:
        return MATCH_BROAD;
    case PATTERN_NAME:
    case PATTERN_UNIX:
        return name_matches(pattern->glob, destination) ? MATCH_NAMED : MATCH_NONE;
    case PATTERN_BLOCK:
        break;
    }
    if (!destination->has_address ||
        !address_in_block(&destination->address, &pattern->block, pattern->prefix_bits))
        return MATCH_NONE;
    return pattern->prefix_bits == 128 ? MATCH_ADDRESS : MATCH_NAMED;
}

/* The pattern must spell out the end of a domain, or *prod* would match every name in prod.test. */
static bool matches_in_full(const struct rule *rule, const struct pattern *pattern,
                            const struct destination *destination)
{
    if (!pattern->is_dotted || !rule->search_list || destination->is_unix ||
        destination->is_absolute || !port_matches(pattern, destination) ||
        !name_may_be_short(destination->name))
        return false;
    return search_list_completes(rule->search_list(), destination->name, pattern->glob);
}

bool rule_covers_program(const struct rule *rule, const struct program *program)
{
    for (const char *glob = rule->programs; glob && *glob; glob += strlen(glob) + 1)
        if (glob_matches(glob, program->invoked) || glob_matches(glob, program->executable))
            return true;
    return !rule->programs;
}

enum match rule_match(const struct rule *rule, const struct destination *destination,
                      const struct program *program)
{
    if (!(rule->calls & call_kind_bit(destination->kind)) || !rule_covers_program(rule, program))
        return MATCH_NONE;
    /* Programs probe unix paths expecting failure, so only a fault that names one strikes it. */
    bool needs_naming = destination->is_accepted || (rule->is_fault && destination->is_unix &&
                                                     destination->kind == CALL_CONNECT);
    enum match closest = rule->pattern_count == 0 && !needs_naming ? MATCH_BROAD : MATCH_NONE;
    for (size_t i = 0; i < rule->pattern_count; i++) {
        enum match match = pattern_match(&rule->patterns[i], destination);
        if (match == MATCH_NONE && matches_in_full(rule, &rule->patterns[i], destination))
            match = MATCH_NAMED;
        if (match > closest)
            closest = match;
    }
    return closest;
}

void rules_carry_counts(const struct rules *from, struct rules *to)
{
    for (size_t i = 0; i < from->count; i++)
        for (size_t j = 0; from->each[i].matched > 0 && j < to->count; j++)
            if (to->each[j].text_hash == from->each[i].text_hash && to->each[j].matched == 0) {
                to->each[j].matched = from->each[i].matched;
                break;
            }
}
