#include "shim/os/socket.h"

#include "policy/base/number.h"
#include "shim/os/kernel.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel's struct tcp_info, of which glibc's declaration stops short. */
struct tcp_facts {
    uint8_t state;
    uint8_t skipped[119];
    uint64_t bytes_acked;
    uint64_t bytes_received;
};

uint64_t socket_identity(int fd)
{
    struct file_status status;
    return kernel_status_of_fd(fd, &status) && status.type == S_IFSOCK ? status.inode : 0;
}

/* A refusal and a reset after accept poll alike, but only the second had its SYN acknowledged. */
enum socket_state socket_state(int fd)
{
    struct tcp_facts info = {0};
    if (!kernel_getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, sizeof info))
        return SOCKET_NOT_TCP;
    if (info.state == TCP_SYN_SENT || info.state == TCP_SYN_RECV)
        return SOCKET_CONNECTING;
    return info.state == TCP_CLOSE && info.bytes_acked == 0 ? SOCKET_CLOSED : SOCKET_CONNECTED;
}

int socket_take_error(int fd)
{
    return kernel_option(fd, SOL_SOCKET, SO_ERROR);
}

void socket_discard_queued_errors(int fd)
{
    while (kernel_discard_queued_error(fd))
        continue;
}

enum socket_state socket_handshake_state(int fd)
{
    enum socket_state state = socket_state(fd);
    if (state != SOCKET_CONNECTING || kernel_poll(fd, POLLIN | POLLOUT, 0) == 0)
        return state;
    return socket_state(fd) == SOCKET_CONNECTED ? SOCKET_CONNECTED : SOCKET_CLOSED;
}

/*
 * The mark is to name SIGIO, the default, as the socket's signal. A loan also makes the child's
 * main thread its owner. Neither means anything without O_ASYNC.
 */
static struct f_owner_ex owner_of(int fd)
{
    struct f_owner_ex owner = {.type = F_OWNER_PID};
    kernel_fcntl(fd, F_GETOWN_EX, (long)&owner);
    return owner;
}

static void mark(int fd, int signal_number, pid_t borrower)
{
    struct f_owner_ex owner = {borrower != 0 ? F_OWNER_TID : F_OWNER_PID, borrower};
    kernel_fcntl(fd, F_SETOWN_EX, (long)&owner);
    kernel_fcntl(fd, F_SETSIG, signal_number);
}

enum socket_audience socket_audience(int fd)
{
    int flags = kernel_fcntl(fd, F_GETFL, 0);
    if (flags >= 0 && (flags & O_ASYNC))
        return SOCKET_SHARED;
    int signal_number = kernel_fcntl(fd, F_GETSIG, 0);
    if (signal_number <= 0)
        return SOCKET_PRIVATE;
    struct f_owner_ex owner = owner_of(fd);
    if (signal_number != SIGIO || owner.type != F_OWNER_TID)
        return SOCKET_SHARED;
    /* An owner that has ended reads as none. */
    if (owner.pid != 0)
        return SOCKET_LENT;
    mark(fd, 0, 0);
    return SOCKET_PRIVATE;
}

void socket_mark_shared(int fd)
{
    enum socket_audience audience = socket_audience(fd);
    if (audience == SOCKET_LENT || (audience == SOCKET_PRIVATE && owner_of(fd).pid == 0))
        mark(fd, SIGIO, 0);
    else if (audience == SOCKET_PRIVATE)
        kernel_fcntl(fd, F_SETSIG, SIGIO);
}

void socket_mark_lent(int fd, pid_t holder, pid_t child)
{
    enum socket_audience audience = socket_audience(fd);
    if (audience == SOCKET_SHARED || (audience == SOCKET_PRIVATE && child == 0))
        return;
    /* There is room for one owner, and the program may have named its own. */
    if (owner_of(fd).pid != (audience == SOCKET_LENT ? holder : 0))
        socket_mark_shared(fd);
    else
        mark(fd, child != 0 ? SIGIO : 0, child);
}

bool socket_is_nonblocking(int fd)
{
    return kernel_fcntl(fd, F_GETFL, 0) & O_NONBLOCK;
}

int64_t socket_timeout_ns(int fd, int option)
{
    struct timeval timeout = {0};
    kernel_getsockopt(fd, SOL_SOCKET, option, &timeout, sizeof timeout);
    int64_t timeout_ns =
        capped_sum(capped_product(timeout.tv_sec, SECOND), timeout.tv_usec * MICROSECOND);
    return timeout_ns > 0 ? timeout_ns : UNLIMITED;
}

bool socket_is_plain_tcp(int fd)
{
    return kernel_option(fd, SOL_SOCKET, SO_PROTOCOL) == IPPROTO_TCP &&
           kernel_option(fd, SOL_SOCKET, SO_TYPE) == SOCK_STREAM &&
           kernel_option(fd, IPPROTO_TCP, TCP_FASTOPEN_CONNECT) == 0;
}

/* The kernel also clears the option by itself, on a connection that has had data or a FIN. */
bool socket_delays_last_ack(int fd)
{
    int is_quick = 1;
    kernel_getsockopt(fd, IPPROTO_TCP, TCP_QUICKACK, &is_quick, sizeof is_quick);
    return !is_quick && socket_state(fd) != SOCKET_CONNECTED;
}

bool socket_is_unix_stream(int fd)
{
    int type = kernel_option(fd, SOL_SOCKET, SO_TYPE);
    return (type == SOCK_STREAM || type == SOCK_SEQPACKET) &&
           kernel_option(fd, SOL_SOCKET, SO_DOMAIN) == AF_UNIX;
}

/* By system call, since the library wraps getpeername and getsockname. */
bool socket_has_peer(int fd)
{
    struct sockaddr peer;
    return syscall(SYS_getpeername, fd, &peer, &(socklen_t){0}) == 0;
}

bool socket_was_aimed_at(int fd, const union inet_sockaddr *peer)
{
    union inet_sockaddr found = {.in6 = {0}};
    bool is_found =
        kernel_getsockopt(fd, SOL_SOCKET, SO_PEERNAME, &found, inet_sockaddr_length(peer));
    /* Both families begin with the family and the port. */
    return is_found && memcmp(&found, peer, offsetof(struct sockaddr_in, sin_addr)) == 0 &&
           (peer->any.sa_family == AF_INET
                ? found.in4.sin_addr.s_addr == peer->in4.sin_addr.s_addr
                : IN6_ARE_ADDR_EQUAL(&found.in6.sin6_addr, &peer->in6.sin6_addr));
}

bool socket_local_address(int fd, union inet_sockaddr *address)
{
    socklen_t length = sizeof *address;
    *address = (union inet_sockaddr){.in6 = {0}};
    return syscall(SYS_getsockname, fd, &address->any, &length) == 0 &&
           (address->any.sa_family == AF_INET || address->any.sa_family == AF_INET6);
}

bool socket_is_connected_to_itself(int fd)
{
    union inet_sockaddr local;
    union inet_sockaddr peer = {.in6 = {0}};
    socklen_t length = sizeof peer;
    return socket_local_address(fd, &local) &&
           syscall(SYS_getpeername, fd, &peer.any, &length) == 0 &&
           memcmp(&local.in6, &peer.in6, sizeof peer.in6) == 0;
}

bool socket_abort(int fd)
{
    const struct sockaddr none = {.sa_family = AF_UNSPEC};
    return kernel_connect(fd, &none, sizeof none) == 0;
}

bool socket_disconnect(int fd)
{
    if (!socket_abort(fd))
        return false;
    socket_discard_queued_errors(fd);
    socket_take_error(fd);
    return true;
}

/* The shutdown makes later reads see the end of the stream, as they do after a real reset. */
void socket_reset(int fd)
{
    socket_abort(fd);
    kernel_shutdown(fd);
}

int socket_start_connect(int fd, connect_function *connect_by, const struct sockaddr *address,
                         socklen_t length)
{
    int flags = kernel_fcntl(fd, F_GETFL, 0);
    if (!(flags & O_NONBLOCK))
        kernel_fcntl(fd, F_SETFL, flags | O_NONBLOCK);
    int error = !connect_by                            ? kernel_connect(fd, address, length)
                : connect_by(fd, address, length) == 0 ? 0
                                                       : errno;
    if (!(flags & O_NONBLOCK))
        kernel_fcntl(fd, F_SETFL, flags);
    return error;
}

static int queue_length(int fd, unsigned long request)
{
    int length = 0;
    syscall(SYS_ioctl, fd, request, &length);
    return length;
}

size_t socket_peek(int fd, void *buffer, size_t size)
{
    if (queue_length(fd, FIONREAD) == 0)
        return 0;
    return (size_t)larger(
        syscall(SYS_recvfrom, fd, buffer, size, MSG_PEEK | MSG_DONTWAIT, NULL, NULL), 0);
}

void socket_skip(int fd, size_t size)
{
    if (size > 0)
        syscall(SYS_recvfrom, fd, NULL, size, MSG_TRUNC | MSG_DONTWAIT, NULL, NULL);
}

void socket_end_sending(int fd)
{
    syscall(SYS_shutdown, fd, SHUT_WR);
}

/* The SYN counts as acknowledged too. The loop is for an acknowledgement between the reads. */
struct byte_counts socket_byte_counts(int fd)
{
    struct tcp_facts info = {0};
    int unacknowledged;
    do {
        unacknowledged = queue_length(fd, TIOCOUTQ);
        kernel_getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, sizeof info);
    } while (unacknowledged != 0 && unacknowledged != queue_length(fd, TIOCOUTQ));
    return (struct byte_counts){info.bytes_acked - 1 + (uint64_t)unacknowledged,
                                info.bytes_received};
}

static const int option_names[TUNED_OPTION_COUNT] = {TCP_MAXSEG, TCP_WINDOW_CLAMP, TCP_SYNCNT};

enum tuned_option tuning_option_for(int level, int name)
{
    enum tuned_option option = 0;
    while (option < TUNED_OPTION_COUNT && (level != IPPROTO_TCP || name != option_names[option]))
        option++;
    return option;
}

int tuning_read_option(int fd, enum tuned_option option)
{
    return kernel_option(fd, IPPROTO_TCP, option_names[option]);
}

uint16_t tuning_read_port(int fd)
{
    union inet_sockaddr local;
    return socket_local_address(fd, &local) ? ntohs(local.in4.sin_port) : 0;
}

void tuning_restore(int fd, const struct tuning *tuning)
{
    for (enum tuned_option option = 0; option < TUNED_OPTION_COUNT; option++)
        if (tuning->options[option] != 0)
            kernel_set_option(fd, IPPROTO_TCP, option_names[option], tuning->options[option]);
    /* Bound by its number, the port is then held for good, and binding it again does nothing. */
    union inet_sockaddr local;
    if (tuning->bound_port != 0 && socket_local_address(fd, &local)) {
        local.in4.sin_port = htons(tuning->bound_port);
        kernel_bind(fd, &local.any, inet_sockaddr_length(&local));
    }
}

/* The kernel doubles the wait after each SYN, starting from a second. */
int64_t tuning_patience_ns(const struct tuning *tuning, int user_timeout_ms)
{
    int retransmissions = tuning->options[TUNED_SYNCNT];
    int64_t by_count_ns = retransmissions > 0 && retransmissions < 30
                              ? ((INT64_C(2) << retransmissions) - 1) * SECOND
                              : UNLIMITED;
    return smaller(by_count_ns, user_timeout_ms > 0 ? user_timeout_ms * MILLISECOND : UNLIMITED);
}
