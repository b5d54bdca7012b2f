#include "tests/support/every_wrapper.h"

#include "tests/support/clock.h"
#include "tests/support/event_loop.h"
#include "tests/support/report.h"
#include "tests/support/sockets.h"
#include "tests/support/transfer.h"

#include <fcntl.h>
#include <netdb.h>
#include <stdio.h>
#include <sys/select.h>
#include <unistd.h>

#define TIMESPEC(ms) (&(struct timespec){(ms) / 1000, (ms) % 1000 * 1000000L})
#define WRITABLE(fd) (&(struct pollfd){.fd = (fd), .events = POLLOUT})

static int in_poll(int fd, int timeout_ms)
{
    return poll(WRITABLE(fd), 1, timeout_ms);
}

static int in_ppoll(int fd, int timeout_ms)
{
    return ppoll(WRITABLE(fd), 1, TIMESPEC(timeout_ms), NULL);
}

static fd_set *only(int fd, fd_set *set)
{
    FD_ZERO(set);
    FD_SET(fd, set);
    return set;
}

static int in_select(int fd, int timeout_ms)
{
    struct timeval timeout = {timeout_ms / 1000, timeout_ms % 1000 * 1000L};
    return select(fd + 1, NULL, only(fd, &(fd_set){0}), NULL, &timeout);
}

static int in_pselect(int fd, int timeout_ms)
{
    return pselect(fd + 1, NULL, only(fd, &(fd_set){0}), NULL, TIMESPEC(timeout_ms), NULL);
}

static int close_after(int ready, int epoll)
{
    close(epoll);
    return ready;
}

static int in_epoll_wait(int fd, int timeout_ms)
{
    int epoll = epoll_watching(fd, EPOLLOUT);
    return close_after(epoll_wait(epoll, &(struct epoll_event){0}, 1, timeout_ms), epoll);
}

static int in_epoll_pwait(int fd, int timeout_ms)
{
    int epoll = epoll_watching(fd, EPOLLOUT);
    return close_after(epoll_pwait(epoll, &(struct epoll_event){0}, 1, timeout_ms, NULL), epoll);
}

/* musl, qemu and valgrind lack it. Like the programs that use it, this then falls back. */
static int in_epoll_pwait2(int fd, int timeout_ms)
{
#ifdef __GLIBC__
    int epoll = epoll_watching(fd, EPOLLOUT);
    int ready = epoll_pwait2(epoll, &(struct epoll_event){0}, 1, TIMESPEC(timeout_ms), NULL);
    if (close_after(ready, epoll) >= 0 || errno != ENOSYS)
        return ready;
#endif
    return in_epoll_pwait(fd, timeout_ms);
}

const struct writable_wait writable_waits[WRITABLE_WAIT_COUNT] = {
    {"poll", in_poll},
    {"ppoll", in_ppoll},
    {"select", in_select},
    {"pselect", in_pselect},
    {"epoll_wait", in_epoll_wait},
    {"epoll_pwait", in_epoll_pwait},
    {"epoll_pwait2", in_epoll_pwait2},
};

static bool by_getaddrinfo(const char *host)
{
    struct addrinfo *answer;
    if (getaddrinfo(host, NULL, &(struct addrinfo){.ai_family = AF_INET}, &answer) != 0)
        return false;
    freeaddrinfo(answer);
    return true;
}

static bool by_gethostbyname(const char *host)
{
    return gethostbyname(host) != NULL;
}

static bool by_gethostbyname2(const char *host)
{
    return gethostbyname2(host, AF_INET) != NULL;
}

struct host_answer {
    struct hostent entry;
    struct hostent *found;
    int error;
    char buffer[512];
};

static bool by_gethostbyname_r(const char *host)
{
    struct host_answer answer = {0};
    gethostbyname_r(host, &answer.entry, answer.buffer, sizeof answer.buffer, &answer.found,
                    &answer.error);
    return answer.found != NULL;
}

static bool by_gethostbyname2_r(const char *host)
{
    struct host_answer answer = {0};
    gethostbyname2_r(host, AF_INET, &answer.entry, answer.buffer, sizeof answer.buffer,
                     &answer.found, &answer.error);
    return answer.found != NULL;
}

const struct lookup_call lookup_calls[LOOKUP_CALL_COUNT] = {
    {"getaddrinfo", by_getaddrinfo},           {"gethostbyname", by_gethostbyname},
    {"gethostbyname2", by_gethostbyname2},     {"gethostbyname_r", by_gethostbyname_r},
    {"gethostbyname2_r", by_gethostbyname2_r},
};

static void use_waits(int listener)
{
    for (int i = 0; i < WRITABLE_WAIT_COUNT; i++) {
        int fd = begin_connect(LOOPBACK, PORT);
        EXPECT_EQ(writable_waits[i].wait(fd, PATIENCE_MS), 1);
        EXPECT_EQ(socket_error(fd), 0);
        MUST(close(accept_one(listener)));
        MUST(close(fd));
    }
}

static void use_transfers(int from, int to)
{
    for (int i = 0; i < SEND_CALL_COUNT; i++) {
        char sent = (char)('a' + i);
        char received = 0;
        EXPECT_EQ(send_calls[i].move(from, &sent, 1), 1);
        EXPECT_EQ(receive_calls[i].move(to, &received, 1), 1);
        EXPECT_EQ(received, sent);
    }
}

static void use_duplicates(int fd)
{
    int copy = MUST(dup(fd));
    EXPECT_EQ(dup2(fd, copy), copy);
    EXPECT_EQ(dup3(fd, copy, O_CLOEXEC), copy);
    MUST(close(MUST(fcntl(copy, F_DUPFD_CLOEXEC, 0))));
    MUST(close(copy));
}

void use_socket_wrappers(int listener)
{
    int fd = socket_for(LOOPBACK, SOCK_STREAM);
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    bind_to(fd, LOOPBACK, 0);
    MUST(connect_to(fd, LOOPBACK, PORT));
    int peer = accept_one(listener);
    use_transfers(fd, peer);
    use_duplicates(fd);
    MUST(shutdown(fd, SHUT_RDWR));
    MUST(close(fd));
    MUST(close(peer));
    use_waits(listener);
}

void use_every_wrapper(int listener)
{
    for (int i = 0; i < LOOKUP_CALL_COUNT; i++)
        EXPECT(lookup_calls[i].finds("localhost"));
    use_socket_wrappers(listener);
    FILE *stream = fdopen(socket_for(LOOPBACK, SOCK_STREAM), "r");
    EXPECT(stream);
    EXPECT_EQ(fclose(stream), 0);
}

void expect_every_kind_recovered(void)
{
    EXPECT_ROW("connect", NULL, "recovered=7 failed=0");
    EXPECT_ROW("getaddrinfo", NULL, "recovered=4 failed=0");
    EXPECT_ROW("send", NULL, "recovered=5 failed=0");
}
