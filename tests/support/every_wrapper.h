/* One ordinary use of each function that the library wraps, for tests that must cover them all. */
#pragma once

#include <stdbool.h>

/* Waits for one descriptor to become writable, and returns how many did. */
struct writable_wait {
    const char *name;
    int (*wait)(int fd, int timeout_ms);
};

struct lookup_call {
    const char *name;
    bool (*finds)(const char *host);
};

enum {
    WRITABLE_WAIT_COUNT = 7,
    LOOKUP_CALL_COUNT = 5
};

extern const struct writable_wait writable_waits[WRITABLE_WAIT_COUNT];
extern const struct lookup_call lookup_calls[LOOKUP_CALL_COUNT];

/* Needs a listener on DESTINATION. Allocates nothing. */
void use_socket_wrappers(int listener);
/* Those, and the ones for which libc allocates: the lookups and fclose. */
void use_every_wrapper(int listener);

/* Settings under which each of those connects, lookups and sends but the first fails once. */
#define EVERY_CALL_FAILS_ONCE                                       \
    "RETRY_DELAY=1ms RETRY_ATTEMPTS=100 RETRY_SEND_DEADLINE=1m "    \
    "RETRY_RATE=unlimited RETRY_CHAOS='fail=ECONNREFUSED every=2; " \
    "fail=EAI_AGAIN every=2; fail=ENOBUFS every=2' "

/* Checks the report of a run that used every wrapper once under those settings. */
void expect_every_kind_recovered(void);
