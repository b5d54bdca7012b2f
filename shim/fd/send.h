/* Retries a send, whichever of libc's functions makes it. */
#pragma once

#include "shim/core/breaker.h"
#include "shim/core/runtime.h"
#include "shim/core/statistics.h"
#include "shim/fd/descriptor.h"

#include <errno.h>
#include <sys/uio.h>

/* The arguments of any function of the send family. */
struct outgoing {
    ssize_t (*transmit)(const struct outgoing *outgoing); /* makes the real call */
    int fd;
    int flags;
    const void *data; /* bytes, iovecs, a msghdr or mmsghdrs, as `form` says */
    size_t count;
    enum {
        FORM_BYTES,
        FORM_VECTOR,
        FORM_MESSAGE,
        FORM_MESSAGES
    } form;
    const struct sockaddr *to;
    socklen_t to_length;
};

ssize_t send_on_slow_path(struct outgoing outgoing);
ssize_t send_after_failure(struct outgoing outgoing, int entry_errno);

static inline bool send_is_plain(const struct descriptor *descriptor, int flags)
{
    unsigned reasons = atomic_load_explicit(&slow_path_reasons, memory_order_relaxed);
    return !(reasons & (call_kind_bit(CALL_SEND) | SLOW_PATH_OBSERVED)) &&
           !((reasons & SLOW_PATH_CHORES) && runtime_has_due_chores()) &&
           !atomic_load_explicit(&breaker_kind_has_failed[CALL_SEND], memory_order_relaxed) &&
           !(flags & MSG_MORE) && !descriptor_is_watched(descriptor) &&
           !(descriptor && atomic_load_explicit(&descriptor->is_corked, memory_order_relaxed));
}

/* Inlined into each wrapper, where the healthy path comes down to a few loads and one addition. */
__attribute__((always_inline)) static inline ssize_t send_with_retries(struct outgoing outgoing)
{
    if (!send_is_plain(descriptor_find(outgoing.fd), outgoing.flags))
        return send_on_slow_path(outgoing);
    int entry_errno = errno;
    ssize_t sent = outgoing.transmit(&outgoing);
    if (sent >= 0)
        statistics_count_plain_send();
    return sent >= 0 || errno == EAGAIN ? sent : send_after_failure(outgoing, entry_errno);
}
