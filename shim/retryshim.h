/*
 * Hooks for libretryshim. A hook is a shared object, named in RETRY_HOOKS, that exports any of the
 * three functions below.
 *
 * Hooks run one at a time, in the order listed, with signals blocked. While one runs, other
 * threads' network calls wait, so it must be brief and must not wait for them. Its own network
 * calls go straight to libc.
 */
#ifndef RETRYSHIM_H
#define RETRYSHIM_H

#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>

#ifdef __cplusplus
extern "C" {
#endif

enum retryshim_call {
    RETRYSHIM_CONNECT,
    RETRYSHIM_GETADDRINFO,
    RETRYSHIM_SEND
};

enum retryshim_verdict {
    RETRYSHIM_ACCEPT,  /* hand this result to the program */
    RETRYSHIM_RETRY,   /* try again, if the policy's limits allow */
    RETRYSHIM_GIVE_UP, /* hand the program a failure */
};

enum retryshim_outcome {
    RETRYSHIM_SUCCEEDED, /* at the first attempt */
    RETRYSHIM_RECOVERED,
    RETRYSHIM_FAILED,
    RETRYSHIM_ABANDONED, /* the program stopped waiting */
};

/* Valid until the hook returns. Later releases add fields only at the end. */
struct retryshim_event {
    enum retryshim_call call;
    const char *destination; /* printable, as in the log: "db:5432", or "db" for a lookup */
    int64_t attempt;         /* from 1 */
    int64_t elapsed_ns;      /* since the call began */
    int error;               /* 0, an errno (positive) or an EAI_* code (negative) */
    const char *error_name;  /* such as "ECONNREFUSED", or "" */
    int injected;            /* nonzero if a fault rule caused the error */
    const struct sockaddr_storage *addresses; /* a lookup's answer: up to 64, each once */
    size_t address_count;
};

#define RETRYSHIM_EXPORT __attribute__((visibility("default")))

/*
 * After an attempt that succeeded. Only a lookup can be rejected; it then counts as EAI_AGAIN, and
 * later hooks see a failure. A connection or a send cannot be taken back.
 */
RETRYSHIM_EXPORT enum retryshim_verdict retryshim_on_success(const struct retryshim_event *event,
                                                             enum retryshim_verdict so_far);

/* After an attempt that failed. Accepting a failure is the same as giving up. */
RETRYSHIM_EXPORT enum retryshim_verdict retryshim_on_failure(const struct retryshim_event *event,
                                                             enum retryshim_verdict so_far);

/* Once for each call, with its last attempt. */
RETRYSHIM_EXPORT void retryshim_on_done(const struct retryshim_event *event,
                                        enum retryshim_outcome outcome);

#ifdef __cplusplus
}
#endif

#endif
