/* accept, which is wrapped only to take note of the new connection. */
#include "shim/core/serving.h"
#include "shim/fd/link.h"
#include "shim/fd/real.h"
#include "shim/wrappers/descriptors.h"

ALWAYS_INLINE int note_accepted(int fd)
{
    struct descriptor *descriptor = claim_new_descriptor(fd);
    if (unlikely(!descriptor))
        return fd;
    serving_note_accept();
    runtime_do_chores();
    /* An outage that is over must not reach back to this connection. */
    bool may_be_struck = links_may_exist();
    if (unlikely(may_be_struck))
        links_do_chores();
    POKE(descriptor->is_accepted, true);
    if (unlikely(may_be_struck))
        link_welcome(fd);
    return fd;
}

EXPORT int accept(int listener, struct sockaddr *peer, socklen_t *length)
{
    return note_accepted(REAL(accept)(listener, peer, length));
}

EXPORT int accept4(int listener, struct sockaddr *peer, socklen_t *length, int flags)
{
    return note_accepted(REAL(accept4)(listener, peer, length, flags));
}
