#include "tests/support/probes.h"

#include "tests/support/expect.h"
#include "tests/support/network.h"
#include "tests/support/sockets.h"

#include <netdb.h>
#include <stddef.h>

static int attempts_of(int (*dial_host)(const char *, int), const char *host, int port)
{
    int before = kernel_count("Tcp", "ActiveOpens");
    EXPECT_ERRNO(dial_host(host, port), ECONNREFUSED);
    return kernel_count("Tcp", "ActiveOpens") - before;
}

int attempts_to(const char *ip, int port)
{
    return attempts_of(dial, ip, port);
}

int attempts_to_name(const char *name, int port)
{
    return attempts_of(dial_name, name, port);
}

int count_addresses(const char *name)
{
    struct addrinfo hints = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
    struct addrinfo *answer;
    int error = getaddrinfo(name, NULL, &hints, &answer);
    if (error != 0)
        return error;
    int count = 0;
    for (const struct addrinfo *entry = answer; entry; entry = entry->ai_next)
        count++;
    freeaddrinfo(answer);
    return count;
}
