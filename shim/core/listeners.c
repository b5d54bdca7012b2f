#include "shim/core/listeners.h"

#include "shim/os/clock.h"
#include "shim/os/kernel.h"
#include "shim/os/socket.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>

#define PATIENCE_NS (3 * MILLISECOND)

/*
 * Without TCP_QUICKACK the kernel holds back the handshake's last packet, and an abort
 * sends a reset in its place. Returns the socket, or -1 if the answer is in already.
 */
static int begin_probe(struct listener_probe *probe)
{
    union inet_sockaddr peer = address_as_sockaddr(&probe->address, probe->port);
    int fd = kernel_socket(peer.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    probe->answer = fd < 0 && errno == EAFNOSUPPORT ? PROBE_REFUSED : PROBE_SILENT;
    if (fd < 0)
        return -1;
    if (kernel_set_option(fd, IPPROTO_TCP, TCP_QUICKACK, 0)) {
        int error = kernel_connect(fd, &peer.any, inet_sockaddr_length(&peer));
        if (error == 0 || error == EINPROGRESS)
            return fd;
        probe->answer = PROBE_REFUSED;
    }
    kernel_close(fd);
    return -1;
}

void listeners_probe(struct listener_probe *probes, size_t count)
{
    int fds[MAX_PROBES];
    for (size_t i = 0; i < count; i++)
        fds[i] = begin_probe(&probes[i]);
    int64_t end_ns = clock_now_ns() + PATIENCE_NS;
    for (size_t i = 0; i < count; i++) {
        if (fds[i] < 0)
            continue;
        int events = kernel_poll(fds[i], POLLOUT, larger(end_ns - clock_now_ns(), 0));
        socket_abort(fds[i]);
        kernel_close(fds[i]);
        if (events != 0)
            probes[i].answer = events == POLLOUT ? PROBE_LISTENS : PROBE_REFUSED;
    }
}
