/* What is kept of a call. It is plain data: one that a siglongjmp leaves behind leaks nothing. */
#pragma once

#include "policy/config/in_force.h"
#include "policy/counts.h"
#include "policy/retry.h"

#include <sys/types.h>

struct call {
    /* The caller zeroes the call, and fills in the destination, circumstances and started_ns. */
    struct retry retry;
    const struct program *program; /* NULL for this process's own */
    uint64_t health_key;           /* 0 for the destination's key */
    uint64_t name_hint;            /* known_names_hint, in the thread that called connect */
    uintptr_t thread;              /* tells that thread from the program's others */
    pid_t pid;                     /* 0 for this process */

    struct count_row *row;
    unsigned generation;
    int refusals;
    int64_t waiting_since_ns; /* 0 during an attempt */
    bool is_open;
    bool is_admitted;
    bool attempt_is_injected;   /* its failure is a fault rule's */
    bool attempt_was_not_ready; /* the server accepted it, but does not serve yet */
    bool is_eventful;           /* something was retried or injected */
    bool has_warned;
    bool has_opened_breaker;
};
