#include "policy/host_list.h"

#include "policy/base/hash.h"
#include "policy/config/environment.h"
#include "policy/config/rule.h"

#include <string.h>

/* What a name, or the option before a word, says of the value that follows. */
enum meaning {
    MEANS_NOTHING,
    MEANS_HOSTS,
    MEANS_PORTS,
    MEANS_NO_FAILOVER
};

static bool is_among(char character, const char *characters)
{
    return character != '\0' && strchr(characters, character);
}

static bool is_name_character(char character)
{
    char lower = ascii_lower(character);
    return (lower >= 'a' && lower <= 'z') || ascii_is_digit(character) ||
           is_among(character, ".-_");
}

static bool mentions(struct span text, const char *part)
{
    for (; text.length > 0; text = span_from(text, 1))
        if (span_take_prefix(&(struct span){text.start, text.length}, part))
            return true;
    return false;
}

static enum meaning meaning_of(struct span name, bool is_variable)
{
    static const char other_lists[][10] = {"no_proxy", "noproxy", "no-proxy", "nonproxy",
                                           "allow",    "trust",   "origin",   "exclu",
                                           "deny",     "wait",    "listen",   "bind"};
    for (size_t i = 0; i < sizeof other_lists / sizeof other_lists[0]; i++)
        if (mentions(name, other_lists[i]))
            return MEANS_NO_FAILOVER;
    /* A variable called HOST is as likely to say where to listen. */
    if (is_variable && !span_take_prefix(&name, "PG"))
        return MEANS_NOTHING;
    span_take_prefix(&name, "--");
    if (span_is(name, "host") || span_is(name, "hostaddr") || span_is(name, "-h"))
        return MEANS_HOSTS;
    return span_is(name, "port") || span_is(name, "-p") ? MEANS_PORTS : MEANS_NOTHING;
}

/* HOST, HOST:PORT or [V6]:PORT. */
static bool parse_host(struct span text, struct listed_host *host)
{
    struct span name;
    if (text.length == 0 || !split_host_port(text, &name, &host->port) ||
        (span_take_prefix(&name, "[") && !span_take_suffix(&name, "]")))
        return false;
    host->has_address = address_parse(name, &host->address);
    if (host->has_address) {
        host->hash = address_hash(&host->address);
        return true;
    }
    bool has_letter = false;
    for (size_t i = 0; i < name.length; i++) {
        if (!is_name_character(name.start[i]))
            return false;
        has_letter |= !is_among(name.start[i], "0123456789.-");
    }
    struct destination destination;
    destination_set_name(&destination, name);
    host->hash = hash_span(span_of(destination.name));
    return has_letter;
}

/* Keeps the list only if all of it is sound. */
static void read_hosts(struct host_lists *lists, struct span text, bool needs_ports)
{
    size_t count = lists->count;
    if (!span_has(text, ','))
        return;
    for (struct span item; count < MAX_LISTED_HOSTS && span_next(&text, ',', &item); count++) {
        struct listed_host *host = &lists->hosts[count];
        if (!parse_host(item, host) || (needs_ports && host->port == 0))
            return;
        host->list = lists->lists;
    }
    if (count - lists->count > 1) {
        lists->count = count;
        lists->lists++;
    }
}

/* Returns the port if there is just one. */
static uint16_t read_ports(struct host_lists *lists, struct span text)
{
    uint16_t ports[MAX_LISTED_PORTS];
    uint8_t count = 0;
    int64_t port;
    for (struct span item; count < MAX_LISTED_PORTS && span_next(&text, ',', &item);) {
        if (!number_parse_whole(item, &port) || port > UINT16_MAX)
            return 0;
        ports[count++] = (uint16_t)port;
    }
    if (count > 1) {
        memcpy(lists->ports, ports, count * sizeof *ports);
        lists->port_count = count;
    }
    return count == 1 ? ports[0] : 0;
}

/* Takes a name or a value off `rest`, and the character that ends it, which it returns. */
static char take_token(struct span *rest, struct span *token)
{
    size_t length = 0;
    while (length < rest->length &&
           (is_name_character(rest->start[length]) || is_among(rest->start[length], ",:[]")))
        length++;
    *token = (struct span){rest->start, length};
    char end = (char)(length < rest->length ? rest->start[length] : '\0');
    *rest = span_from(*rest, length + (length < rest->length));
    if (end == ' ' && span_take_prefix(rest, "="))
        end = '=';
    return end;
}

/* A password may look like anything, so a URL's hosts begin after its last @. */
static void skip_user(struct span *rest)
{
    for (size_t i = 0; i < rest->length && !is_among(rest->start[i], "/? \t");)
        if (rest->start[i++] == '@') {
            *rest = span_from(*rest, i);
            i = 0;
        }
}

/* Returns the word's port, if it gives just one. */
static uint16_t read_tokens(struct host_lists *lists, struct span word, bool is_variable)
{
    enum meaning meaning = is_variable ? MEANS_NOTHING : lists->next_word;
    lists->next_word = MEANS_NOTHING;
    uint16_t only_port = 0;
    for (const char *start = word.start; word.length > 0;) {
        struct span token;
        char end = take_token(&word, &token);
        bool is_option = token.length > 1 && token.start[0] == '-';
        if (token.length == 0)
            continue;
        if (end == '=' || is_option) {
            meaning = meaning_of(token, is_variable && token.start == start);
            lists->next_word = end == '\0' ? meaning : MEANS_NOTHING;
        } else if (end == '/' && span_take_suffix(&token, ":") && span_take_prefix(&word, "/")) {
            skip_user(&word);
            meaning = MEANS_HOSTS;
        } else if (meaning != MEANS_NO_FAILOVER) {
            if (meaning == MEANS_PORTS)
                only_port = read_ports(lists, token);
            else
                read_hosts(lists, token, meaning != MEANS_HOSTS);
            meaning = MEANS_NOTHING;
        }
    }
    return only_port;
}

void host_lists_read(struct host_lists *lists, struct span word, bool is_variable)
{
    /* Our own settings list destinations too. */
    if (is_variable &&
        (span_take_prefix(&word, GENERIC_PREFIX) || span_take_prefix(&word, OWN_PREFIX)))
        return;
    lists->mentions_localhost |= !is_variable && mentions(word, "localhost");
    if (!is_variable && span_has(word, ',') && !span_has(word, '=') &&
        span_take_prefix(&word, "-h"))
        lists->next_word = MEANS_HOSTS;
    size_t first_host = lists->count;
    uint16_t only_port = read_tokens(lists, word, is_variable);
    for (size_t i = first_host; i < lists->count; i++)
        if (lists->hosts[i].port == 0)
            lists->hosts[i].port = only_port;
}

void host_lists_finish(struct host_lists *lists)
{
    for (size_t first = 0, end = 0; first < lists->count; first = end) {
        while (end < lists->count && lists->hosts[end].list == lists->hosts[first].list)
            end++;
        for (size_t i = first; i < end && end - first == lists->port_count; i++)
            if (lists->hosts[i].port == 0)
                lists->hosts[i].port = lists->ports[i - first];
    }
}
