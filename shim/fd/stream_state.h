/* What a descriptor's entry holds about its established connection. All zero for a new socket. */
#pragma once

#include "shim/core/timers.h"

#include <stdbool.h>
#include <stdint.h>

struct stream {
    /* Set once a fault rule has covered it, and shared with its duplicates: see link.h. */
    struct link *_Atomic link;
    _Atomic uint32_t spared_at; /* the faults_version at which no rule covered it */
    _Atomic uint64_t peer_key;  /* for the send breaker; 0 until it is needed */

    /* See mask.h. It changes under the lock. */
    struct mask {
        struct timer timer;
        int fd;
        _Atomic unsigned generation;
        _Atomic uint32_t events;
        _Atomic int64_t until_ns;
    } mask;
};
