/*
 * A hook that holds a lookup back until its answer has enough addresses, for a cluster whose
 * members appear in DNS one by one.
 *
 *     cc -shared -fPIC -o wanted_addresses.so wanted_addresses.c
 *     WANTED_NAME=peers WANTED_ADDRESSES=3 RETRY_HOOKS=./wanted_addresses.so \
 *         LD_PRELOAD=libretryshim.so getent ahosts peers
 */
#include <retryshim.h>
#include <stdlib.h>
#include <strings.h>

enum retryshim_verdict retryshim_on_success(const struct retryshim_event *event,
                                            enum retryshim_verdict so_far)
{
    const char *name = getenv("WANTED_NAME");
    const char *count = getenv("WANTED_ADDRESSES");
    if (event->call != RETRYSHIM_GETADDRINFO || !name || !count ||
        strcasecmp(event->destination, name) != 0)
        return so_far;
    return event->address_count < strtoul(count, NULL, 10) ? RETRYSHIM_RETRY : so_far;
}
