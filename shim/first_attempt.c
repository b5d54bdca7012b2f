#include "shim/first_attempt.h"

#include "shim/epoll_index.h"
#include "shim/runtime/ledger.h"
#include "shim/runtime/process.h"
#include "shim/runtime/socket.h"

void first_attempt_begin(int fd, const struct connect_request *request,
                         const struct destination *destination)
{
    struct descriptor *descriptor = descriptor_claim(fd);
    enum watch watch = descriptor_watch(descriptor);
    if (!descriptor || watch >= WATCH_FIRST_ATTEMPT)
        return;
    struct tally_row *row = tally_row_for(&ledger_tally, destination);
    row->plain_unfinished++;
    descriptor->request = *request;
    atomic_store_explicit(&descriptor->generation, process.generation, memory_order_relaxed);
    atomic_store_explicit(&descriptor->identity, socket_identity(fd), memory_order_relaxed);
    atomic_store_explicit(&descriptor->row, row, memory_order_relaxed);
    atomic_store_explicit(&descriptor->health_key, destination_key(destination),
                          memory_order_relaxed);
    if (descriptor_change_watch(descriptor, watch, WATCH_FIRST_ATTEMPT))
        epoll_index_add(fd, descriptor);
}

/* A forked child leaves the counting to its parent. */
static struct tally_row *own_row(const struct descriptor *descriptor)
{
    return descriptor->generation == process.generation ? descriptor->row : NULL;
}

bool first_attempt_succeeded(struct descriptor *descriptor)
{
    /* Read first: once it is no longer watched, another connect may take the entry. */
    struct tally_row *row = own_row(descriptor);
    uint64_t health_key = descriptor->health_key;
    if (!descriptor_change_watch(descriptor, WATCH_FIRST_ATTEMPT, WATCH_CONNECTED_LATE))
        return false;
    if (row) {
        row->plain_unfinished--;
        ledger_note_plain_success(row, health_key);
    }
    return true;
}

/* It stays among the row's unfinished calls, which is how it is reported. */
bool first_attempt_abandoned(struct descriptor *descriptor)
{
    return descriptor_change_watch(descriptor, WATCH_FIRST_ATTEMPT, WATCH_NONE);
}

bool first_attempt_hand_over(struct descriptor *descriptor)
{
    struct tally_row *row = own_row(descriptor);
    if (!descriptor_change_watch(descriptor, WATCH_FIRST_ATTEMPT, WATCH_PENDING))
        return false;
    if (row)
        row->plain_unfinished--;
    return true;
}
