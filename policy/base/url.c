#include "policy/base/url.h"

#include <string.h>

/* Not from /etc/services, which small images lack, and which only an allocating call can read. */
static const struct {
    char scheme[12];
    uint16_t port;
} usual_ports[] = {
    {"http", 80},         {"https", 443},  {"ws", 80},       {"wss", 443},    {"postgres", 5432},
    {"postgresql", 5432}, {"redis", 6379}, {"rediss", 6379}, {"mysql", 3306}, {"mariadb", 3306},
    {"mongodb", 27017},   {"amqp", 5672},  {"amqps", 5671},  {"nats", 4222},  {"mqtt", 1883},
    {"ssh", 22},          {"sftp", 22},    {"git", 9418},    {"rsync", 873},  {"ftp", 21},
    {"smtp", 25},         {"ldap", 389},   {"ldaps", 636},
};

static struct span take_until(struct span *rest, const char *stops)
{
    struct span taken = {rest->start, 0};
    while (taken.length < rest->length && !strchr(stops, rest->start[taken.length]))
        taken.length++;
    *rest = span_from(*rest, taken.length);
    return taken;
}

struct url url_split(struct span text)
{
    struct url url = {.host_port = text, .path = span_of("")};
    span_take_prefix(&text, "jdbc:");
    struct span scheme = take_until(&text, "+:");
    take_until(&text, ":");
    if (scheme.length == 0 || scheme.length >= sizeof url.scheme || !span_take_prefix(&text, "://"))
        return url;
    for (size_t i = 0; i < scheme.length; i++)
        url.scheme[i] = ascii_lower(scheme.start[i]);
    for (size_t i = 0; i < sizeof usual_ports / sizeof usual_ports[0]; i++)
        if (span_is(scheme, usual_ports[i].scheme))
            url.usual_port = usual_ports[i].port;
    url.host_port = take_until(&text, "/?#");
    const char *at = memrchr(url.host_port.start, '@', url.host_port.length);
    url.host_port = span_from(url.host_port, at ? (size_t)(at + 1 - url.host_port.start) : 0);
    url.path = take_until(&text, "#");
    return url;
}

bool url_take_unix_prefix(struct span *text)
{
    if (!span_take_prefix(text, "unix:"))
        return false;
    if (text->length >= 3 && memcmp(text->start, "///", 3) == 0)
        *text = span_from(*text, 2);
    return true;
}
