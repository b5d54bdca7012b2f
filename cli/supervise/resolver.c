#include "cli/supervise/resolver.h"

#include "cli/supervise/caller.h"
#include "shim/core/known_names.h"
#include "shim/core/settings.h"
#include "shim/os/kernel.h"

#include <errno.h>
#include <netdb.h>
#include <string.h>
#include <unistd.h>

enum {
    /* A list of names to block can be huge, and comes after the lines that matter. */
    MAX_HOSTS = 512,
    MAX_NAMES_OF_AN_ADDRESS = 16
};

struct resolver resolver;

static struct host {
    struct address address;
    uint64_t name_hash;
    char name[NAME_SIZE];
} hosts[MAX_HOSTS];
static size_t host_count;

static bool has_changed(const char *path, struct file_status *last)
{
    struct file_status status;
    kernel_status_of_path(path, &status);
    bool differs = memcmp(&status, last, sizeof status) != 0;
    *last = status;
    return differs;
}

static void read_resolv_conf(void)
{
    struct __res_state state = {0};
    if (res_ninit(&state) != 0)
        return;
    resolver = (struct resolver){
        .server_count = (size_t)state.nscount,
        .ndots = state.ndots,
        .attempts = state.retry,
        .timeout_ns = larger(state.retrans, 1) * SECOND,
    };
    for (int i = 0; i < state.nscount; i++)
        if (state.nsaddr_list[i].sin_family == AF_INET)
            resolver.servers[i].in4 = state.nsaddr_list[i];
        else if (state._u._ext.nsaddrs[i])
            resolver.servers[i].in6 = *state._u._ext.nsaddrs[i];
    for (char **suffix = state.dnsrch; *suffix; suffix++) {
        struct destination normal;
        destination_set_name(&normal, span_of(*suffix));
        if (normal.name[0] && normal.name[0] != '.')
            memcpy(resolver.suffixes[resolver.suffix_count++], normal.name, NAME_SIZE);
    }
    res_nclose(&state);
}

int resolver_find_server(const struct destination *destination)
{
    static struct file_status last = {.type = UINT64_MAX};
    if (!destination->has_address || destination->port != NS_DEFAULTPORT)
        return -1;
    if (has_changed(_PATH_RESCONF, &last))
        read_resolv_conf();
    for (size_t i = 0; i < resolver.server_count; i++) {
        struct address address;
        uint16_t port;
        if (address_from_sockaddr(&resolver.servers[i].any, sizeof resolver.servers[i], &address,
                                  &port) &&
            address_equals(&address, &destination->address))
            return (int)i;
    }
    return -1;
}

int resolver_connect(size_t server)
{
    const union inet_sockaddr *address = &resolver.servers[server];

    int fd = socket(address->any.sa_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 ? errno == EMFILE : !caller_can_spare(fd))
        caller_note_out_of_descriptors();
    else if (connect(fd, &address->any, inet_sockaddr_length(address)) == 0)
        return fd;
    close(fd);
    return -1;
}

static bool name_has_rule(const char *name)
{
    struct destination lookup;
    destination_init(&lookup, CALL_GETADDRINFO);
    destination_set_name(&lookup, span_of(name));
    struct rule_cursor cursor = {0};
    for (const struct rule *rule; (rule = next_rule(&settings, &cursor));)
        for (size_t i = 0; i < rule->pattern_count; i++)
            if (pattern_match(&rule->patterns[i], &lookup) >= MATCH_NAMED)
                return true;
    return false;
}

bool resolver_strip_suffix(const char *asked, int candidate, char name[NAME_SIZE])
{
    struct span rest = span_of(asked);
    return ((size_t)candidate == resolver.suffix_count ||
            (span_take_suffix(&rest, resolver.suffixes[candidate]) &&
             span_take_suffix(&rest, "."))) &&
           span_copy(rest, name, NAME_SIZE);
}

static bool is_searched_first(const char *name)
{
    int dots = 0;
    for (; *name; name++)
        dots += *name == '.';
    return dots < resolver.ndots;
}

int resolver_rank(const char *name, int candidate)
{
    return (size_t)candidate == resolver.suffix_count && !is_searched_first(name) ? -1 : candidate;
}

void resolver_guess_name(const char *asked, char name[NAME_SIZE])
{
    if (!resolver_strip_suffix(asked, 0, name) || !is_searched_first(name) ||
        (name_has_rule(asked) && !name_has_rule(name)))
        span_copy(span_of(asked), name, NAME_SIZE);
}

static void follow_hosts(void)
{
    static struct file_status last;
    if (!has_changed(_PATH_HOSTS, &last))
        return;
    host_count = 0;
    FILE *file = fopen(_PATH_HOSTS, "re");
    if (!file)
        return;
    for (char line[4096]; host_count < MAX_HOSTS && fgets(line, sizeof line, file);) {
        *strchrnul(line, '#') = '\0';
        char *rest;
        const char *word = strtok_r(line, " \t\r\n", &rest);
        struct address address;
        if (!word || !address_parse(span_of(word), &address) || address_is_unspecified(&address))
            continue;
        while (host_count < MAX_HOSTS && (word = strtok_r(NULL, " \t\r\n", &rest))) {
            struct destination normal;
            destination_set_name(&normal, span_of(word));
            struct host *host = &hosts[host_count++];
            host->address = address;
            host->name_hash = hash_span(span_of(normal.name));
            memcpy(host->name, normal.name, NAME_SIZE);
        }
    }
    fclose(file);
}

static void read_addresses(uint64_t name_hash, struct answer *answer)
{
    answer->port = 0;
    answer->count = 0;
    for (const struct host *host = hosts; host < hosts + host_count; host++)
        if (host->name_hash == name_hash)
            answer_add(answer, &host->address);
}

bool resolver_find_in_hosts(const char *name, struct answer *answer)
{
    follow_hosts();
    read_addresses(hash_span(span_of(name)), answer);
    return answer->count > 0;
}

static bool is_localhost(const struct address *address)
{
    struct address loopback = address_loopback(address_is_ipv4(address));
    return address_equals(address, &loopback);
}

/*
 * The program reads the file unseen, so we choose the name that would matter most had it been used:
 * one that a rule picks out, then one with other addresses. A plain 127.0.0.1 stays as it is.
 */
static int weigh(const struct host *host, struct answer *answer)
{
    bool is_only_localhost = true;
    read_addresses(host->name_hash, answer);
    for (size_t i = 0; i < answer->count; i++)
        is_only_localhost &= is_localhost(&answer->addresses[i]);
    if (name_has_rule(host->name))
        return 3;
    return is_only_localhost ? 0 : answer->count > 1 ? 2 : 1;
}

void resolver_name_destination(struct destination *destination)
{
    follow_hosts();
    known_names_recall(destination, known_names_hint);
    uint64_t known_hash = hash_span(span_of(destination->name));
    bool is_from_dns = destination->name[0];
    const struct host *best = NULL;
    struct answer answer;
    int best_weight = 0;
    int names = 0;
    for (const struct host *host = hosts; host < hosts + host_count; host++) {
        if (!address_equals(&host->address, &destination->address) ||
            names++ >= MAX_NAMES_OF_AN_ADDRESS)
            continue;
        is_from_dns &= host->name_hash != known_hash;
        int weight = weigh(host, &answer);
        if (weight > best_weight) {
            best = host;
            best_weight = weight;
        }
    }
    if (!best || is_from_dns)
        return;
    read_addresses(best->name_hash, &answer);
    known_names_remember(best->name, &answer);
    destination_set_name(destination, span_of(best->name));
}
