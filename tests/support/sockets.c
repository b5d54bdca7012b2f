#include "tests/support/sockets.h"

#include "tests/support/clock.h"
#include "tests/support/leave_out.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netdb.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

struct address address_of(const char *ip, int port)
{
    struct address v4 = {.v4 = {.sin_family = AF_INET, .sin_port = htons(port)},
                         .size = sizeof v4.v4};
    if (inet_pton(AF_INET, ip, &v4.v4.sin_addr) == 1)
        return v4;
    struct address v6 = {.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)},
                         .size = sizeof v6.v6};
    EXPECT_EQ(inet_pton(AF_INET6, ip, &v6.v6.sin6_addr), 1);
    return v6;
}

int socket_for(const char *ip, int type)
{
    return MUST(socket(address_of(ip, 0).any.sa_family, type, 0));
}

void bind_to(int fd, const char *ip, int port)
{
    struct address address = address_of(ip, port);
    MUST(bind(fd, &address.any, address.size));
}

/* A connect that has already failed, yet is to go on, is one that has to be parked. */
static int connect_address(int fd, const struct sockaddr *address, socklen_t size)
{
    int result = connect(fd, address, size);
    int error = errno;
    if (result < 0 && (error == EINPROGRESS || error == EINTR) && running_under("qemu") &&
        poll(&(struct pollfd){.fd = fd}, 1, 0) > 0)
        require_parking();
    errno = error;
    return result;
}

int connect_to(int fd, const char *ip, int port)
{
    struct address address = address_of(ip, port);
    return connect_address(fd, &address.any, address.size);
}

static int dial_address(const struct sockaddr *address, socklen_t size)
{
    int fd = MUST(socket(address->sa_family, SOCK_STREAM, 0));
    if (connect_address(fd, address, size) == 0)
        return fd;
    int error = errno;
    close(fd);
    errno = error;
    return -1;
}

int dial(const char *ip, int port)
{
    struct address address = address_of(ip, port);
    return dial_address(&address.any, address.size);
}

int dial_name(const char *name, int port)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct addrinfo *answer;
    EXPECT_EQ(getaddrinfo(name, text("%d", port), &hints, &answer), 0);
    int fd = -1;
    for (struct addrinfo *entry = answer; entry && fd < 0; entry = entry->ai_next)
        fd = dial_address(entry->ai_addr, entry->ai_addrlen);
    int error = errno;
    freeaddrinfo(answer);
    errno = error;
    return fd;
}

int begin_connect(const char *ip, int port)
{
    int fd = socket_for(ip, SOCK_STREAM | SOCK_NONBLOCK);
    EXPECT_ERRNO(connect_to(fd, ip, port), EINPROGRESS);
    return fd;
}

int listen_on(const char *ip, int port)
{
    int fd = socket_for(ip, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC);
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    bind_to(fd, ip, port);
    MUST(listen(fd, 4096));
    return fd;
}

int accept_one(int listener)
{
    int fd;
    AWAIT((fd = accept(listener, NULL, NULL)) >= 0);
    return fd;
}

int accept_all(int listener)
{
    int count = 0;
    for (int fd; (fd = accept(listener, NULL, NULL)) >= 0; count++)
        close(fd);
    return count;
}

void close_with_reset(int fd)
{
    struct linger at_once = {.l_onoff = 1};
    MUST(setsockopt(fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once));
    close(fd);
}

int get_option(int fd, int level, int name)
{
    int value = 0;
    socklen_t size = sizeof value;
    MUST(getsockopt(fd, level, name, &value, &size));
    return value;
}

void set_option(int fd, int level, int name, int value)
{
    MUST(setsockopt(fd, level, name, &value, sizeof value));
}

void set_timeout(int fd, int name, int timeout_ms)
{
    struct timeval timeout = {timeout_ms / 1000, timeout_ms % 1000 * 1000L};
    MUST(setsockopt(fd, SOL_SOCKET, name, &timeout, sizeof timeout));
}

void set_blocking(int fd, bool blocking)
{
    MUST(fcntl(fd, F_SETFL, blocking ? 0 : O_NONBLOCK));
}

int socket_error(int fd)
{
    return get_option(fd, SOL_SOCKET, SO_ERROR);
}

/* Both families keep the port at the same offset. */
int local_port(int fd)
{
    struct address address = {.size = sizeof address.v6};
    MUST(getsockname(fd, &address.any, &address.size));
    return ntohs(address.v4.sin_port);
}

int peer_port(int fd)
{
    struct address address = {.size = sizeof address.v6};
    return getpeername(fd, &address.any, &address.size) == 0 ? ntohs(address.v4.sin_port) : -1;
}

int poll_one(int fd, int events, int timeout_ms)
{
    struct pollfd entry = {.fd = fd, .events = (short)events};
    int ready = MUST(poll(&entry, 1, timeout_ms));
    EXPECT_EQ(ready, entry.revents != 0);
    return entry.revents;
}

int await_outcome(int fd)
{
    EXPECT(poll_one(fd, POLLOUT, PATIENCE_MS) != 0);
    return socket_error(fd);
}

void await_connection(int fd, int port)
{
    EXPECT_EQ(poll_one(fd, POLLOUT, PATIENCE_MS), POLLOUT);
    EXPECT_EQ(socket_error(fd), 0);
    EXPECT_EQ(peer_port(fd), port);
}

void expect_connecting(int fd)
{
    char byte = 0;
    EXPECT_EQ(poll_one(fd, POLLIN | POLLOUT, 0), 0);
    EXPECT_EQ(socket_error(fd), 0);
    EXPECT_ERRNO(peer_port(fd), ENOTCONN);
    EXPECT_ERRNO(send(fd, &byte, 1, MSG_DONTWAIT), EAGAIN);
    EXPECT_ERRNO(recv(fd, &byte, 1, MSG_DONTWAIT), EAGAIN);
}

int unseen_poll(int fd, int timeout_ms)
{
    struct pollfd entry = {.fd = fd, .events = POLLOUT};
    long timeout[] = {timeout_ms / 1000, timeout_ms % 1000 * 1000000L};
    MUST(syscall(SYS_ppoll, &entry, 1, timeout, NULL, 0));
    return entry.revents;
}
