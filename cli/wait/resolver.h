/* Looks names up again and again, each in a thread, so that a slow one holds nothing else up. */
#pragma once

#include "policy/base/address.h"

#include <stdatomic.h>

enum {
    MAX_RESOLVED = 32
};

struct resolver {
    /* The owner fills these in. It must last as long as the process. */
    const char *name;
    uint16_t port;
    void *owner;
    atomic_bool is_dismissed;
};

struct resolution {
    void *owner;
    int error; /* as in error.h */
    size_t count;
    union inet_sockaddr addresses[MAX_RESOLVED];
};

void resolver_start(struct resolver *resolver);

/* Readable while resolver_take has something to give. */
int resolver_descriptor(void);

/* The result of the next lookup that has ended. It does not wait. */
bool resolver_take(struct resolution *resolution);
