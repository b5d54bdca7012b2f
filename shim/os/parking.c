#include "shim/os/parking.h"

#include "policy/base/number.h"
#include "shim/os/kernel.h"
#include "shim/os/socket.h"

#include <errno.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>

#define BACKSTOP_SLACK_NS (250 * MILLISECOND)
#define BACKSTOP_EXTENSION_NS (5 * SECOND)

enum {
    UNREACHABLE_TTL = 255
};

static const struct {
    int level;
    int name;
} options[BORROWED_COUNT] = {
    [BORROWED_MIN_TTL] = {IPPROTO_IP, IP_MINTTL},
    [BORROWED_MIN_HOPS] = {IPPROTO_IPV6, IPV6_MINHOPCOUNT},
    [BORROWED_USER_TIMEOUT] = {IPPROTO_TCP, TCP_USER_TIMEOUT},
};

bool parking_borrows(int level, int name)
{
    for (enum borrowed_option option = 0; option < BORROWED_COUNT; option++)
        if (level == options[option].level && name == options[option].name)
            return true;
    return false;
}

static int our_value(const struct parking *parking, enum borrowed_option option)
{
    if (option != BORROWED_USER_TIMEOUT)
        return UNREACHABLE_TTL;
    return (int)smaller((parking->backstop_ns - parking->since_ns) / MILLISECOND + 1, INT32_MAX);
}

static bool borrow(struct parking *parking, int fd, enum borrowed_option option)
{
    int level = options[option].level;
    int name = options[option].name;
    if (!parking->is_borrowed[option])
        parking->programs_values[option] = kernel_option(fd, level, name);
    parking->is_borrowed[option] = true;
    return kernel_set_option(fd, level, name, our_value(parking, option));
}

void parking_lend_options(struct parking *parking, int fd)
{
    for (enum borrowed_option option = 0; option < BORROWED_COUNT; option++)
        if (parking->is_borrowed[option])
            kernel_set_option(fd, options[option].level, options[option].name,
                              parking->programs_values[option]);
}

void parking_reclaim_options(struct parking *parking, int fd)
{
    for (enum borrowed_option option = 0; option < BORROWED_COUNT; option++)
        if (parking->is_borrowed[option]) {
            parking->is_borrowed[option] = false;
            borrow(parking, fd, option);
        }
}

void parking_end(struct parking *parking, int fd)
{
    parking_lend_options(parking, fd);
    memset(parking->is_borrowed, 0, sizeof parking->is_borrowed);
    parking->is_parked = false;
    parking->backstop_ns = 0;
}

void parking_set_backstop(struct parking *parking, int fd, int64_t wake_ns)
{
    int64_t needed_ns = capped_sum(wake_ns, BACKSTOP_SLACK_NS);
    if (parking->backstop_ns >= needed_ns)
        return;
    /* A wait that has been extended once is in a crowd, and will be again. */
    parking->backstop_ns =
        parking->backstop_ns ? capped_sum(needed_ns, BACKSTOP_EXTENSION_NS) : needed_ns;
    borrow(parking, fd, BORROWED_USER_TIMEOUT);
}

bool parking_lasts_until(const struct parking *parking, int64_t wake_ns)
{
    return parking->is_parked && parking->backstop_ns >= capped_sum(wake_ns, BACKSTOP_SLACK_NS);
}

static bool is_bound_to_other_device(int fd)
{
    char device[IF_NAMESIZE] = "";
    kernel_getsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, device, sizeof device);
    return device[0] && strcmp(device, "lo") != 0;
}

/*
 * Port 0 of the failed attempt's source address, or of loopback if it had none. Through another
 * device a SYN for loopback would leave the host, and so would one for a borrowed source.
 */
static bool find_dead_end(int fd, const union inet_sockaddr *peer, union inet_sockaddr *dead_end)
{
    struct address source;
    struct address remote;
    uint16_t port;
    if (kernel_option(fd, IPPROTO_IP, IP_TRANSPARENT) || !socket_local_address(fd, dead_end) ||
        !address_from_sockaddr(&dead_end->any, sizeof *dead_end, &source, &port) ||
        !address_from_sockaddr(&peer->any, sizeof *peer, &remote, &port))
        return false;
    bool has_source = !address_is_unspecified(&source);
    if (!has_source)
        source = address_loopback(address_is_ipv4(&remote));
    address_to_sockaddr(&source, 0, dead_end);
    return has_source || !is_bound_to_other_device(fd);
}

bool parking_begin(struct parking *parking, int fd, const union inet_sockaddr *peer, int64_t now_ns,
                   int64_t wake_ns)
{
    union inet_sockaddr dead_end;
    bool has_dead_end = find_dead_end(fd, peer, &dead_end);
    parking->since_ns = now_ns;
    parking->backstop_ns = 0;
    parking_set_backstop(parking, fd, wake_ns);
    bool is_deaf = borrow(parking, fd, BORROWED_MIN_TTL) &&
                   (peer->any.sa_family == AF_INET || borrow(parking, fd, BORROWED_MIN_HOPS));
    /* Under IP_RECVERR, the failed attempt's ICMP errors would keep raising POLLERR. */
    while (kernel_discard_queued_error(fd))
        continue;
    socket_disconnect(fd);
    parking->is_parked = has_dead_end && is_deaf &&
                         socket_start_connect(fd, NULL, &dead_end) == EINPROGRESS &&
                         kernel_poll(fd, POLLIN | POLLOUT, 0) == 0;
    if (!parking->is_parked) {
        socket_disconnect(fd);
        parking_end(parking, fd);
    }
    return parking->is_parked;
}

/*
 * A real refusal from the dead end is the most faithful failure. If a firewall swallows it,
 * aborting leaves an error too. If a proxy's catch-all rule answers instead, later handshakes stay
 * deaf.
 */
void parking_fail_socket(struct parking *parking, int fd, const union inet_sockaddr *peer)
{
    static bool dead_end_answers;
    union inet_sockaddr dead_end;
    if (dead_end_answers)
        parking_begin(parking, fd, peer, 0, 0);
    else {
        bool has_dead_end = find_dead_end(fd, peer, &dead_end);
        socket_disconnect(fd);
        parking_end(parking, fd);
        if (has_dead_end)
            socket_start_connect(fd, NULL, &dead_end);
    }
    enum socket_state state = socket_state(fd);
    dead_end_answers |= state == SOCKET_CONNECTED;
    if (state != SOCKET_CLOSED)
        socket_abort(fd);
    parking_end(parking, fd);
}
