#include "cli/supervise/tcp.h"

#include "shim/os/kernel.h"
#include "shim/os/parking.h"

#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

/* An earlier attempt leaves a port and a segment size that only look like the program's choice. */
static bool is_fresh_tcp(int fd)
{
    struct tcp_info info;
    return kernel_getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, sizeof info) &&
           info.tcpi_state == TCP_CLOSE && info.tcpi_pmtu == 0;
}

/* We did not see the program's setsockopt calls, so we compare with an untouched socket. */
static void read_tuning(int fd, struct tuning *tuning)
{
    static int untouched[TUNED_OPTION_COUNT];
    static bool is_known;
    if (!is_known) {
        int fresh = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        for (enum tuned_option option = 0; option < TUNED_OPTION_COUNT; option++)
            untouched[option] = tuning_read_option(fresh, option);
        is_known = close(fresh) == 0;
    }
    for (enum tuned_option option = 0; option < TUNED_OPTION_COUNT; option++) {
        int value = tuning_read_option(fd, option);
        tuning->options[option] = value == untouched[option] ? 0 : value;
    }
    tuning->bound_port = tuning_read_port(fd);
}

bool tcp_is_unconnected(int fd, struct tuning *tuning)
{
    if (!is_fresh_tcp(fd))
        return socket_state(fd) == SOCKET_CLOSED;
    read_tuning(fd, tuning);
    return true;
}

bool tcp_would_pass_for_connected(int fd)
{
    if ((kernel_poll(fd, POLLOUT, 0) & (POLLOUT | POLLERR)) != POLLOUT)
        return false;
    return socket_is_unix_stream(fd) ? !socket_has_peer(fd) : socket_state(fd) == SOCKET_CLOSED;
}

bool tcp_leave_failed(int fd)
{
    union inet_sockaddr peer;
    bool has_failed = socket_state(fd) == SOCKET_CLOSED && kernel_poll(fd, 0, 0) & POLLERR;
    if (has_failed || !socket_local_address(fd, &peer))
        return has_failed;
    parking_fail_socket(&(struct parking){0}, fd, &peer);
    return kernel_poll(fd, 0, 0) & POLLERR;
}

/* Setting this option wakes them, whatever the value. */
void tcp_wake_writers(int fd)
{
    kernel_set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT,
                      kernel_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT));
}
