#include "shim/fd/receive.h"

#include "shim/core/process.h"
#include "shim/fd/lookup.h"
#include "shim/fd/outcome.h"
#include "shim/fd/stream.h"

#include <errno.h>

ssize_t receive_on_slow_path(const struct transfer *transfer)
{
    /* These are read in any state, as is nothing, and say nothing about the connect. */
    bool is_aside =
        (transfer->flags & (MSG_ERRQUEUE | MSG_OOB)) ||
        (transfer->form != FORM_BYTES && !transfer->data) ||
        (transfer->count == 0 && (transfer->takes_any_file || transfer->form != FORM_BYTES));
    if (is_aside || lock_is_mine || lookup_is_under_way())
        return transfer->move(transfer);
    int fd = transfer->fd;
    int entry_errno = errno;
    if (!transfer->takes_any_file || descriptor_is_connection(descriptor_find(fd)))
        links_do_chores();
    for (;;) {
        bool is_connecting = descriptor_is_watched(descriptor_find(fd));
        int error = is_connecting ? connection_before_receive(fd, transfer->flags) : 0;
        errno = error != 0 ? error : entry_errno;
        if (error != 0)
            return -1;
        ssize_t result = stream_transfer(transfer, NULL);
        if (!is_connecting || !connection_after_first_io(fd, result, errno))
            return result;
    }
}
