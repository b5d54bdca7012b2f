#include "cli/common/target.h"

#include "policy/config/rule.h"

#include <string.h>

bool target_parse(const char *given, struct target *target)
{
    struct destination *destination = &target->destination;
    struct span text = span_unquote(span_of(given));
    *target = (struct target){.destination.kind = CALL_CONNECT};
    destination->is_unix = url_take_unix_prefix(&text) || (text.length > 0 && text.start[0] == '/');
    if (destination->is_unix)
        return text.length > 0 && span_copy(text, destination->name, sizeof destination->name);

    struct url url = url_split(text);
    struct span host;
    memcpy(target->scheme, url.scheme, sizeof target->scheme);
    target->path = url.path;
    if (url.host_port.length == 0 || !split_host_port(url.host_port, &host, &destination->port))
        return false;
    destination->port = destination->port ? destination->port : url.usual_port;
    if (span_take_prefix(&host, "[") && !span_take_suffix(&host, "]"))
        return false;
    destination->has_address = address_parse(host, &destination->address);
    if (destination->has_address)
        return true;
    destination_set_name(destination, host);
    const char *name = destination->name;
    return host.length < NAME_SIZE && !strpbrk(name, " /:*=,@") &&
           (!name[0] || name[strspn(name, "0123456789.")]);
}
