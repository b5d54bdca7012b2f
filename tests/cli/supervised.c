#include "tests/cli/supervised.h"

long long figure(const char *output, const char *name)
{
    const char *label = text("\n%s=", name);
    const char *found = strstr(text("\n%s", output), label);
    return found ? strtoll(found + strlen(label), NULL, 10) : 0;
}

void start_acceptor(const char *flags, const char *ip)
{
    set_sysctl("core/somaxconn", "8192");
    start(text("exec dials -serve %s %s:7000", flags, ip));
    AWAIT(*output_of(text("ss -Hltn src %s:7000", ip)));
}

void start_nameserver(const char *ip, const char *zone)
{
    write_file(ip, zone);
    start(text("exec zone %s %s >%s.log", ip, ip, ip));
    AWAIT(strstr(read_file(text("%s.log", ip)), "listening"));
}
