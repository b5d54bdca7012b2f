#pragma once

#include "shim/fd/descriptor.h"

void forget_closed_unseen(int fd, struct descriptor *descriptor);

/* For a number that has just been given out. NULL without memory. */
ALWAYS_INLINE struct descriptor *claim_new_descriptor(int fd)
{
    struct descriptor *descriptor = descriptor_claim(fd);
    if (likely(descriptor) && unlikely(!descriptor_is_blank(descriptor)))
        forget_closed_unseen(fd, descriptor);
    return descriptor;
}
