#pragma once

#include "shim/fd/connection_calls.h"
#include "shim/fd/link.h"

/* Before the descriptor is closed or replaced, and after its number is given out anew. */
static inline void forget_descriptor(int fd)
{
    struct descriptor *descriptor = descriptor_find(fd);
    if (descriptor && atomic_load_explicit(&descriptor->stream.has_notes, memory_order_relaxed))
        stream_forget(fd, descriptor);
    connection_forget(fd);
}
