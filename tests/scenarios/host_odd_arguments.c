/*
 * Wrong arguments get libc's own answers. Each scenario writes down its results, and the same calls
 * are made again without the library.
 */
#include "tests/support/scenario.h"

#include <fcntl.h>
#include <limits.h>
#include <netdb.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <sys/uio.h>
#include <sys/un.h>

/* The compiler would refuse a null that it can see. */
static void *volatile null;
static const char *transcript = "";

static void note(const char *call, int fd_kind, long result)
{
    transcript = text("%s%d %s: %ld, errno %d\n", transcript, fd_kind, call, result, errno);
}

#define NOTE(call) (errno = 0, note(#call, kind, (long)(call)))

enum kind {
    NEGATIVE,
    CLOSED,
    HUGE_NUMBER,
    NOT_A_SOCKET,
    FRESH,
    DATAGRAM,
    UNIX,
    CONNECTED,
    CONNECTING,
    KIND_COUNT
};

static int descriptor_of(enum kind kind)
{
    static const int numbers[] = {[NEGATIVE] = -1, [CLOSED] = 900, [HUGE_NUMBER] = INT_MAX};
    if (kind < NOT_A_SOCKET)
        return numbers[kind];
    if (kind == NOT_A_SOCKET)
        return MUST(open("/dev/null", O_RDWR));
    if (kind == CONNECTING)
        return begin_connect(LOOPBACK, PORT);
    int type = kind == DATAGRAM ? SOCK_DGRAM : SOCK_STREAM;
    int fd = kind == CONNECTED ? dial(LOOPBACK, OTHER_PORT)
                               : socket(kind == UNIX ? AF_UNIX : AF_INET, type, 0);
    set_blocking(MUST(fd), false);
    return fd;
}

static void try_addresses(enum kind kind, int fd)
{
    struct address good = address_of(LOOPBACK, OTHER_PORT);
    struct address v6 = address_of("::1", OTHER_PORT);
    struct sockaddr_storage unknown = {.ss_family = 250};
    struct sockaddr_storage nameless = {.ss_family = AF_UNIX};
    NOTE(connect(fd, null, good.size));
    NOTE(connect(fd, null, 0));
    NOTE(connect(fd, &good.any, 1));
    NOTE(connect(fd, &good.any, good.size - 1));
    NOTE(connect(fd, &good.any, (socklen_t)-1));
    NOTE(connect(fd, &v6.any, good.size));
    NOTE(connect(fd, (struct sockaddr *)&unknown, sizeof unknown));
    NOTE(connect(fd, (struct sockaddr *)&nameless, sizeof nameless));
    NOTE(connect(fd, (struct sockaddr *)&nameless, sizeof(sa_family_t)));
    NOTE(bind(fd, null, good.size));
    NOTE(bind(fd, &good.any, 1));
    NOTE(sendto(fd, "", 1, 0, &good.any, 1));
    NOTE(sendto(fd, "", 1, 0, (struct sockaddr *)&unknown, sizeof unknown));
}

static void try_transfers(enum kind kind, int fd)
{
    char byte = 0;
    /* qemu looks at the buffer before the kernel has looked at the socket. */
    if (kind != CONNECTING || !running_under("qemu")) {
        NOTE(send(fd, null, 1, 0));
        NOTE(write(fd, null, 1));
    }
    NOTE(send(fd, &byte, 0, 0));
    NOTE(send(fd, &byte, 1, MSG_TRUNC | MSG_PEEK | MSG_ERRQUEUE));
    NOTE(sendmmsg(fd, null, 0, 0));
    NOTE(write(fd, &byte, 0));
    NOTE(writev(fd, null, 1));
    NOTE(writev(fd, null, 0));
    NOTE(read(fd, null, 0));
    NOTE(readv(fd, null, 1));
    NOTE(recv(fd, &byte, 1, MSG_OOB));
    NOTE(recv(fd, &byte, 1, MSG_ERRQUEUE));
    NOTE(recvmmsg(fd, null, 0, 0, NULL));
    /* musl reads the header itself. */
    if (ON_GLIBC) {
        NOTE(sendmsg(fd, null, 0));
        NOTE(sendmmsg(fd, null, 1, 0));
        NOTE(recvmsg(fd, null, 0));
    }
}

static void try_controls(enum kind kind, int fd)
{
    int value = 0;
    NOTE(getsockopt(fd, SOL_SOCKET, SO_ERROR, null, &(socklen_t){sizeof value}));
    NOTE(getsockopt(fd, SOL_SOCKET, SO_ERROR, &value, null));
    NOTE(getsockopt(fd, SOL_SOCKET, SO_ERROR, &value, &(socklen_t){-1}));
    NOTE(getsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, null, &(socklen_t){sizeof value}));
    NOTE(getsockopt(fd, -1, -1, &value, &(socklen_t){sizeof value}));
    NOTE(setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, null, sizeof value));
    NOTE(setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &value, 1));
    NOTE(setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int){-1}, sizeof value));
    NOTE(setsockopt(fd, IPPROTO_IP, IP_MINTTL, &(int){256}, sizeof value));
    NOTE(shutdown(fd, 77));
    NOTE(dup2(fd, -1));
    NOTE(dup2(-1, fd));
    NOTE(dup3(fd, fd, 0));
    NOTE(dup3(STDIN_FILENO, fd, -1));
    NOTE(fcntl(fd, F_DUPFD, -1));
    NOTE(fcntl(fd, -1));
}

static void try_waits(enum kind kind, int fd)
{
    struct pollfd entry = {.fd = fd, .events = POLLOUT};
    struct epoll_event event = {.events = EPOLLOUT};
    int epoll = new_epoll();
    NOTE(poll(null, 1, 1));
    NOTE(poll(&entry, 1, 1) * 256 + entry.revents);
    NOTE(ppoll(&entry, 1, &(struct timespec){.tv_sec = -1}, NULL));
    NOTE(ppoll(&entry, 1, &(struct timespec){.tv_nsec = 1000000000}, NULL));
    NOTE(select(-1, NULL, NULL, NULL, &(struct timeval){.tv_usec = 1}));
    NOTE(select(0, NULL, NULL, NULL, &(struct timeval){.tv_sec = -1}));
    NOTE(pselect(0, NULL, NULL, NULL, &(struct timespec){.tv_nsec = -1}, NULL));
    NOTE(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, null));
    NOTE(epoll_ctl(epoll, EPOLL_CTL_MOD, fd, &event));
    NOTE(epoll_ctl(epoll, EPOLL_CTL_DEL, fd, null));
    NOTE(epoll_ctl(epoll, 77, fd, &event));
    NOTE(epoll_ctl(fd, EPOLL_CTL_ADD, fd, &event));
    NOTE(epoll_wait(fd, &event, 1, 1));
    NOTE(epoll_wait(epoll, &event, 0, 1));
    NOTE(epoll_wait(epoll, null, 1, 1));
}

static void try_lookups(enum kind kind)
{
    struct addrinfo *answer;
    NOTE(getaddrinfo(null, null, null, &answer));
    NOTE(getaddrinfo("localhost", null, &(struct addrinfo){.ai_family = 250}, &answer));
    NOTE(getaddrinfo("localhost", null, &(struct addrinfo){.ai_flags = -1}, &answer));
    NOTE(gethostbyname2("localhost", 250) != NULL);
}

static const char *try_everything(void)
{
    leave_out_if(UNDER_SANITIZER || running_under("valgrind"),
                 "the checker stops at a null buffer");
    signal(SIGPIPE, SIG_IGN);
    listen_on(LOOPBACK, OTHER_PORT);
    for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
        int fd = descriptor_of(kind);
        try_addresses(kind, fd);
        try_transfers(kind, fd);
        try_controls(kind, fd);
        try_waits(kind, fd);
        try_lookups(kind);
        NOTE(close(fd));
    }
    return transcript;
}

/* Without the library, only a silent port keeps a socket connecting. */
static void expect_same_without_library(void)
{
    silence(PORT);
    write_file("bare", try_everything());
    EXPECT_TEXT(run_command("diff bare preloaded 2>&1").out, "");
}

SCENARIO(odd_arguments_get_the_same_answers_in_a_first_attempt, "")
{
    silence(PORT);
    write_file("preloaded", try_everything());
}

AFTERWARDS(odd_arguments_get_the_same_answers_in_a_first_attempt)
{
    expect_same_without_library();
}

SCENARIO(odd_arguments_get_the_same_answers_in_a_back_off, "RETRY_DEADLINE=1h")
{
    write_file("preloaded", try_everything());
}

AFTERWARDS(odd_arguments_get_the_same_answers_in_a_back_off)
{
    expect_same_without_library();
}

SCENARIO(odd_arguments_get_the_same_answers_under_rules_and_faults,
         "RETRY_DEADLINE=1h RETRY_LOG_LEVEL=debug RETRY_RULES='to=unix:/run/* attempts=2' "
         "RETRY_CHAOS='latency=1us; call=send latency=1us; call=getaddrinfo latency=1us'")
{
    write_file("preloaded", try_everything());
}

AFTERWARDS(odd_arguments_get_the_same_answers_under_rules_and_faults)
{
    expect_same_without_library();
}

SCENARIO(bad_address_pointer_gets_efault_on_every_path, "RETRY_ATTEMPT_TIMEOUT=1s")
{
    leave_out_if(UNDER_SANITIZER, "the checker reads the address itself");
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = shared_memory(2 * page);
    MUST(mprotect(pages + page, page, PROT_NONE));
    const size_t offsets[] = {page, page - 4};
    int fds[] = {socket_for(LOOPBACK, SOCK_STREAM), begin_connect(LOOPBACK, PORT)};
    for (int i = 0; i < COUNT_OF(fds) * COUNT_OF(offsets); i++)
        EXPECT_ERRNO(connect(fds[i / 2], (struct sockaddr *)(pages + offsets[i % 2]),
                             sizeof(struct sockaddr_in)),
                     EFAULT);
}
