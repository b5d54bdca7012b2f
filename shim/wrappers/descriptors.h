#pragma once

#include "shim/core/process.h"
#include "shim/fd/connection_calls.h"
#include "shim/fd/link.h"

/* Before the descriptor is closed or replaced, and after its number is given out anew. */
ALWAYS_INLINE void forget_descriptor(int fd, struct descriptor *descriptor)
{
    if (unlikely(!descriptor))
        return;
    if (unlikely(PEEK(descriptor->has_rare_notes) | descriptor_is_watched(descriptor) |
                 process_may_be_vfork_child)) {
        stream_forget(fd, descriptor);
        connection_forget(fd, descriptor);
    } else
        descriptor_clear_usual_notes(descriptor);
}
