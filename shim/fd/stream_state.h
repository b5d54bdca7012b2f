/* What a descriptor's entry holds for faults on its connection. All zero for a new socket. */
#pragma once

#include <stdint.h>

struct stream {
    /* The faults_version at which no rule was found to cover it. */
    _Atomic uint32_t spared_at;
    /* Set once a rule has covered it, and shared with its duplicates: see stream.h. */
    struct link *_Atomic link;
};
