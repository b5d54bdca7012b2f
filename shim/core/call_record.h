/* What is kept of a call. It is plain data: one that a siglongjmp leaves behind leaks nothing. */
#pragma once

#include "policy/config/in_force.h"
#include "policy/counts.h"
#include "policy/retry.h"
#include "policy/stand_ins.h"
#include "shim/core/shared_state.h"

#include <sys/types.h>

struct call {
    /* The caller zeroes the call, and fills in the destination, circumstances and started_ns. */
    struct retry retry;
    const struct program *program; /* NULL for this process's own */
    uint64_t health_key;           /* 0 for call_health_key's */
    uint64_t name_hint;            /* known_names_hint, in the thread that called connect */
    uintptr_t thread;              /* tells that thread from the program's others */
    pid_t pid;                     /* 0 for this process */

    struct count_row *row;
    unsigned generation;
    int refusals;
    int64_t waiting_since_ns; /* 0 during an attempt */
    int64_t began_ns;         /* the last attempt did */
    int64_t attempt_due_ns;   /* retry.due_ns may be sooner, for a look around */
    int64_t own_end_ns;       /* by a learnt time-out, or the end of `startup` */
    int64_t startup_ends_ns;  /* 0 if `startup` is not in force */
    unsigned rules_version;
    uint64_t earlier_successes; /* of its destination, when it was opened */

    struct wait_entry wait;

    struct walk walk;
    uint64_t habits_owner;
    uint64_t stand_in;      /* the endpoint for whose sake it ends */
    enum reason leaves_for; /* a stand-in is up, so the attempt under way is the last */
    bool has_looked;        /* for stand-ins */
    bool has_stand_ins;
    bool was_not_ready; /* the attempt before that look */

    bool was_slow; /* the last attempt was */
    bool is_open;
    bool is_admitted;
    bool is_put_off;            /* by the rate */
    bool attempt_is_injected;   /* its failure is a fault rule's */
    bool attempt_was_not_ready; /* the server accepted it, but does not serve yet */
    bool is_eventful;           /* something was retried or injected */
    bool has_warned;
    bool warning_was_seen; /* it was not lost in a storm */
    bool has_opened_breaker;
};
