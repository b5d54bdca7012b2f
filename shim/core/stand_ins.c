#include "shim/core/stand_ins.h"

#include "shim/os/kernel.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>

enum {
    DISCARD_PORT = 9
};

/* sock_diag(7), spelt out because musl's toolchain has no kernel headers. */
enum {
    NETLINK_SOCK_DIAG = 4,
    SOCK_DIAG_BY_FAMILY = 20,
    NLM_F_REQUEST = 1
};

struct diag_header {
    uint32_t length;
    uint16_t type;
    uint16_t flags;
    uint32_t sequence;
    uint32_t sender;
};

struct diag_request {
    struct diag_header header;
    uint8_t family;
    uint8_t protocol;
    uint8_t unused[2];
    uint32_t states;
    uint16_t local_port;
    uint16_t remote_port;
    uint8_t local_address[16];
    uint8_t remote_address[16];
    uint32_t interface;
    uint32_t cookie[2];
};

struct diag_reply {
    struct diag_header header;
    uint8_t family;
    uint8_t state;
};

/* Connecting a datagram socket only looks the route up. */
static bool has_route(const struct address *address)
{
    union inet_sockaddr peer = address_as_sockaddr(address, DISCARD_PORT);
    int fd = kernel_socket(peer.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    /* When in doubt, the program is better off moving on than waiting. */
    if (fd < 0)
        return errno != EAFNOSUPPORT;
    bool is_routed = kernel_connect(fd, &peer.any, inet_sockaddr_length(&peer)) == 0;
    kernel_close(fd);
    return is_routed;
}

bool failover_has_route(const struct later_addresses *later)
{
    for (size_t i = 0; i < later->count; i++)
        if (has_route(&later->each[i]))
            return true;
    return false;
}

static bool loopback_listens(bool ipv4, uint16_t port)
{
    struct diag_request request = {
        .header = {sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0},
        .family = ipv4 ? AF_INET : AF_INET6,
        .protocol = IPPROTO_TCP,
        .states = 1U << TCP_LISTEN,
        .local_port = htons(port),
        .cookie = {UINT32_MAX, UINT32_MAX},
    };
    struct address loopback = address_loopback(ipv4);
    memcpy(request.local_address, &loopback.in6.s6_addr[ipv4 ? 12 : 0], ipv4 ? 4 : 16);
    int fd =
        kernel_socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG);
    if (fd < 0)
        return false;
    struct diag_reply reply = {0};
    if (kernel_sendto(fd, &request, sizeof request, NULL, 0) > 0)
        kernel_read(fd, &reply, sizeof reply);
    kernel_close(fd);
    return reply.header.type == SOCK_DIAG_BY_FAMILY && reply.state == TCP_LISTEN;
}

bool failover_twin_listens(const struct destination *destination)
{
    bool ipv4 = address_is_ipv4(&destination->address);
    struct address loopback = address_loopback(ipv4);
    /* A dual-stack server that has only just started listens on both. */
    return address_equals(&destination->address, &loopback) &&
           loopback_listens(!ipv4, destination->port) && !loopback_listens(ipv4, destination->port);
}

void stand_ins_note_connect(const struct destination *destination, uintptr_t thread,
                            int64_t stopwatch)
{
    (void)destination;
    (void)thread;
    (void)stopwatch;
}
