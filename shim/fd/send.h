/* Retries a send, whichever of libc's functions makes it. */
#pragma once

#include "shim/core/breaker.h"
#include "shim/core/hint.h"
#include "shim/core/runtime.h"
#include "shim/core/statistics.h"
#include "shim/fd/link.h"
#include "shim/fd/transfer.h"

#include <errno.h>

ssize_t send_on_slow_path(struct transfer transfer);
ssize_t send_after_failure(struct transfer transfer, int entry_errno);

static inline bool send_is_plain(const struct descriptor *descriptor, int flags)
{
    unsigned reasons = atomic_load_explicit(&slow_path_reasons, memory_order_relaxed);
    return !(reasons & (TRANSFER_CALLS | SLOW_PATH_OBSERVED)) &&
           !((reasons & SLOW_PATH_CHORES) && (links_in_use > 0 || runtime_has_due_chores())) &&
           !breaker_has_seen_failure(CALL_SEND) && !(flags & MSG_MORE) &&
           !descriptor_is_watched(descriptor) &&
           !(descriptor && atomic_load_explicit(&descriptor->is_corked, memory_order_relaxed));
}

/* Resolver threads and event loops wake each other through a socket pair, failure or not. */
static inline void send_note_success(int fd)
{
    statistics_count_plain_send();
    if (atomic_load_explicit(&hint_state, memory_order_relaxed) == HINT_HELD &&
        descriptor_watch(descriptor_find(fd)) != WATCH_NONE)
        hint_forget();
}

/* Inlined into each wrapper, where the healthy path comes down to a few loads and one addition. */
__attribute__((always_inline)) static inline ssize_t
send_with_retries(const struct transfer *transfer)
{
    if (!send_is_plain(descriptor_find(transfer->fd), transfer->flags))
        return send_on_slow_path(*transfer);
    int entry_errno = errno;
    ssize_t sent = transfer->move(transfer);
    if (sent >= 0)
        send_note_success(transfer->fd);
    return sent >= 0 || errno == EAGAIN ? sent : send_after_failure(*transfer, entry_errno);
}

/* For a write or a sendfile to a descriptor that we never saw connect, while links_may_exist. */
ssize_t send_if_covered(struct transfer transfer);

/* Ends the retries of the sockets that these messages pass to another process. */
void send_hand_over_rights(struct transfer transfer);
