#include "cli/wait/resolver.h"

#include "cli/common/commands.h"
#include "cli/common/message.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <netdb.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define FIRST_PAUSE_NS (10 * MILLISECOND)
#define LONGEST_PAUSE_NS (200 * MILLISECOND)

_Static_assert(sizeof(struct resolution) <= PIPE_BUF, "the threads' writes must not interleave");

static int results[2] = {-1, -1};

int resolver_descriptor(void)
{
    return results[0];
}

static void look_up(const struct resolver *resolver, struct resolution *resolution)
{
    char service[8];
    struct addrinfo *found;
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    snprintf(service, sizeof service, "%u", resolver->port);
    int error = getaddrinfo(resolver->name, service, &hints, &found);
    *resolution =
        (struct resolution){resolver->owner, .error = error == EAI_SYSTEM ? errno : error};
    if (error != 0)
        return;
    for (const struct addrinfo *at = found; at && resolution->count < MAX_RESOLVED;
         at = at->ai_next)
        memcpy(&resolution->addresses[resolution->count++], at->ai_addr, at->ai_addrlen);
    freeaddrinfo(found);
}

static void *keep_looking(void *context)
{
    const struct resolver *resolver = context;
    for (int64_t pause_ns = FIRST_PAUSE_NS; !resolver->is_dismissed;) {
        struct resolution resolution;
        look_up(resolver, &resolution);
        if (write(results[1], &resolution, sizeof resolution) < 0)
            break;
        usleep((useconds_t)(pause_ns / MICROSECOND));
        pause_ns = smaller(2 * pause_ns, LONGEST_PAUSE_NS);
    }
    return NULL;
}

void resolver_start(struct resolver *resolver)
{
    pthread_t thread;
    if (results[0] < 0 &&
        (pipe2(results, O_CLOEXEC) != 0 || fcntl(results[0], F_SETFL, O_NONBLOCK)))
        err(EXIT_RUN_FAILED, "pipe");
    errno = pthread_create(&thread, NULL, keep_looking, resolver);
    if (errno != 0)
        err(EXIT_RUN_FAILED, "cannot start a thread");
    pthread_detach(thread);
}

bool resolver_take(struct resolution *resolution)
{
    return read(results[0], resolution, sizeof *resolution) == sizeof *resolution;
}
