/* Retries a send, whichever of libc's functions makes it. */
#pragma once

#include "shim/core/breaker.h"
#include "shim/core/hint.h"
#include "shim/core/runtime.h"
#include "shim/core/statistics.h"
#include "shim/fd/link.h"
#include "shim/fd/transfer.h"

ssize_t send_on_slow_path(struct transfer transfer);
ssize_t send_after_failure(struct transfer transfer, int entry_errno);

ALWAYS_INLINE bool send_is_plain(const struct descriptor *descriptor, int flags)
{
    unsigned reasons = PEEK(slow_path_reasons);
    if (unlikely(reasons & (TRANSFER_CALLS | SLOW_PATH_OBSERVED | SLOW_PATH_CHORES)) &&
        ((reasons & (TRANSFER_CALLS | SLOW_PATH_OBSERVED)) || links_in_use > 0 ||
         runtime_has_due_chores()))
        return false;
    return !(breaker_has_seen_failure(CALL_SEND) | (flags & MSG_MORE) |
             descriptor_is_watched(descriptor) |
             (likely(descriptor) && PEEK(descriptor->is_corked)));
}

/* Resolver threads and event loops wake each other through a socket pair, failure or not. */
ALWAYS_INLINE void send_note_success(int fd)
{
    statistics_count_plain_send();
    if (unlikely(PEEK(hint_state) == HINT_HELD) &&
        descriptor_watch(descriptor_find(fd)) != WATCH_NONE)
        hint_forget();
}

/* For a write or a sendfile to a descriptor that we never saw connect, while links_may_exist. */
ssize_t send_if_covered(struct transfer transfer);

/* Ends the retries of the sockets that these messages pass to another process. */
void send_hand_over_rights(struct transfer transfer);
