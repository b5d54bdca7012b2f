#include "shim/connect_unix.h"

#include "shim/blocking.h"
#include "shim/real.h"
#include "shim/runtime/clock.h"
#include "shim/runtime/kernel.h"
#include "shim/runtime/socket.h"

#include <errno.h>

struct unix_connect {
    int fd;
    const struct sockaddr *address;
    socklen_t length;
};

static int attempt(void *context, const struct fault *fault)
{
    const struct unix_connect *request = context;
    if (fault->failure != 0)
        return fault->failure;
    return REAL(connect)(request->fd, request->address, request->length) == 0 ? 0 : errno;
}

static bool can_fail_with(void *context, int failure)
{
    (void)context;
    return failure != FAILURE_HANG;
}

int connect_unix(int fd, const struct sockaddr *address, socklen_t length,
                 const struct destination *destination)
{
    struct unix_connect request = {fd, address, length};
    int type = kernel_option(fd, SOL_SOCKET, SO_TYPE);
    if (type != SOCK_STREAM && type != SOCK_SEQPACKET)
        return attempt(&request, &(struct fault){0});
    struct blocking_call blocking = {
        .call.retry = {.destination = *destination, .started_ns = clock_now_ns()},
        .traits.is_nonblocking = socket_is_nonblocking(fd),
        .fd = fd,
        .attempt = attempt,
        .can_fail_with = can_fail_with,
        .context = &request,
    };
    int error = blocking_run(&blocking, ATTEMPT_NOT_MADE);
    return error != 0 && blocking.was_interrupted && !blocking.traits.is_nonblocking ? EINTR
                                                                                     : error;
}
