/* The remaining wrappers, and large inputs. A receive finds nothing, which is its quickest case. */
#include "scripts/bench/fixtures.h"
#include "tests/support/expect.h"

#define PIECE(f) (&(struct iovec){(f)->bytes, SMALL_SIZE})
#define MESSAGE(f)                           \
    {                                        \
        .msg_iov = PIECE(f), .msg_iovlen = 1 \
    }

static const struct timespec no_wait;

static void send_large(struct fixture *f)
{
    MUST(f->api->send(f->fd, f->bytes, LARGE_SIZE, 0));
}

static void call_sendto(struct fixture *f)
{
    MUST(f->api->sendto(f->fd, f->bytes, SMALL_SIZE, 0, &f->address.any, f->address.size));
}

static void call_sendmsg(struct fixture *f)
{
    MUST(f->api->sendmsg(f->fd, &(struct msghdr)MESSAGE(f), 0));
}

static void call_sendmmsg(struct fixture *f)
{
    MUST(f->api->sendmmsg(f->fd, &(struct mmsghdr){MESSAGE(f), 0}, 1, 0));
}

static void call_writev(struct fixture *f)
{
    MUST(f->api->writev(f->fd, PIECE(f), 1));
}

static void call_write(struct fixture *f)
{
    MUST(f->api->write(f->fd, f->bytes, SMALL_SIZE));
}

static void call_readv(struct fixture *f)
{
    MUST(f->api->readv(f->fd, PIECE(f), 1));
}

static void call_read_chk(struct fixture *f)
{
    MUST(f->api->__read_chk(f->fd, f->bytes, SMALL_SIZE, LARGE_SIZE));
}

static void call_recv(struct fixture *f)
{
    EXPECT_ERRNO(f->api->recv(f->fd, f->bytes, SMALL_SIZE, 0), EAGAIN);
}

static void call_recv_chk(struct fixture *f)
{
    EXPECT_ERRNO(f->api->__recv_chk(f->fd, f->bytes, SMALL_SIZE, LARGE_SIZE, 0), EAGAIN);
}

static void call_recvfrom(struct fixture *f)
{
    EXPECT_ERRNO(f->api->recvfrom(f->fd, f->bytes, SMALL_SIZE, 0, NULL, NULL), EAGAIN);
}

static void call_recvfrom_chk(struct fixture *f)
{
    EXPECT_ERRNO(f->api->__recvfrom_chk(f->fd, f->bytes, SMALL_SIZE, LARGE_SIZE, 0, NULL, NULL),
                 EAGAIN);
}

static void call_recvmsg(struct fixture *f)
{
    EXPECT_ERRNO(f->api->recvmsg(f->fd, &(struct msghdr)MESSAGE(f), 0), EAGAIN);
}

static void call_recvmmsg(struct fixture *f)
{
    EXPECT_ERRNO(f->api->recvmmsg(f->fd, &(struct mmsghdr){MESSAGE(f), 0}, 1, 0, NULL), EAGAIN);
}

static void call_poll_chk(struct fixture *f)
{
    MUST(f->api->__poll_chk(f->entries, 1, 0, sizeof *f->entries));
}

static void call_ppoll(struct fixture *f)
{
    MUST(f->api->ppoll(f->entries, 1, &no_wait, NULL));
}

static void call_ppoll_chk(struct fixture *f)
{
    MUST(f->api->__ppoll_chk(f->entries, 1, &no_wait, NULL, sizeof *f->entries));
}

static void call_pselect(struct fixture *f)
{
    MUST(f->api->pselect(0, NULL, NULL, NULL, &no_wait, NULL));
}

static void call_epoll_pwait(struct fixture *f)
{
    MUST(f->api->epoll_pwait(f->epoll_fd, &(struct epoll_event){0}, 1, 0, NULL));
}

static void call_epoll_pwait2(struct fixture *f)
{
    MUST(f->api->epoll_pwait2(f->epoll_fd, &(struct epoll_event){0}, 1, &no_wait, NULL));
}

static void call_epoll_wait(struct fixture *f)
{
    struct epoll_event events[MANY_EVENTS];
    EXPECT(f->api->epoll_wait(f->epoll_fd, events, MANY_EVENTS, -1) == MANY_EVENTS);
}

static void call_getsockopt(struct fixture *f)
{
    MUST(f->api->getsockopt(f->fd, SOL_SOCKET, SO_ERROR, &(int){0}, &(socklen_t){sizeof(int)}));
}

static void call_setsockopt(struct fixture *f)
{
    MUST(f->api->setsockopt(f->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)));
}

static void call_socket(struct fixture *f)
{
    f->slot->fd = MUST(f->api->socket(AF_INET, SOCK_STREAM, 0));
}

static void call_bind(struct fixture *f)
{
    struct sockaddr_in any_port = {.sin_family = AF_INET};
    MUST(f->api->bind(f->slot->fd, (struct sockaddr *)&any_port, sizeof any_port));
}

static void call_shutdown(struct fixture *f)
{
    MUST(f->api->shutdown(f->slot->fd, SHUT_WR));
}

static void call_dup2(struct fixture *f)
{
    MUST(f->api->dup2(f->fd, f->peer));
}

static void call_dup3(struct fixture *f)
{
    MUST(f->api->dup3(f->fd, f->peer, 0));
}

static void call_fclose(struct fixture *f)
{
    MUST(f->api->fclose(f->slot->stream));
}

static void call_execv(struct fixture *f)
{
    EXPECT_ERRNO(f->api->execv("absent", (char *[]){"absent", NULL}), ENOENT);
}

static void call_gethostbyname(struct fixture *f)
{
    EXPECT(f->api->gethostbyname("db"));
}

static void call_gethostbyname_r(struct fixture *f)
{
    struct hostent storage;
    struct hostent *host;
    f->api->gethostbyname_r("db", &storage, f->bytes, sizeof f->bytes, &host, &(int){0});
    EXPECT(host);
}

static void call_getaddrinfo(struct fixture *f)
{
    struct addrinfo *answer;
    EXPECT(f->api->getaddrinfo("pool", NULL, NULL, &answer) == 0);
    freeaddrinfo(answer);
}

const struct workload other_workloads[] = {
    {"send, 32 kB on TCP", "", 1, open_tcp_pair, {{send_large, TIMED}, {drain_peer, UNTIMED}}},
    {"sendto", "", 32, open_udp_pair, {{call_sendto, TIMED}, {drain_peer, UNTIMED}}},
    {"sendmsg", "", 32, open_udp_pair, {{call_sendmsg, TIMED}, {drain_peer, UNTIMED}}},
    {"sendmmsg", "", 32, open_udp_pair, {{call_sendmmsg, TIMED}, {drain_peer, UNTIMED}}},
    {"writev", "", MAX_BATCH, open_null, {{call_writev, TIMED}}},
    {"write, descriptor 9000", "", MAX_BATCH, open_high_null, {{call_write, TIMED}}},
    {"readv", "", MAX_BATCH, open_zero, {{call_readv, TIMED}}},
    {"__read_chk", "", MAX_BATCH, open_zero, {{call_read_chk, TIMED}}},
    {"recv", "", MAX_BATCH, open_udp_pair, {{call_recv, TIMED}}},
    {"__recv_chk", "", MAX_BATCH, open_udp_pair, {{call_recv_chk, TIMED}}},
    {"recvfrom", "", MAX_BATCH, open_udp_pair, {{call_recvfrom, TIMED}}},
    {"__recvfrom_chk", "", MAX_BATCH, open_udp_pair, {{call_recvfrom_chk, TIMED}}},
    {"recvmsg", "", MAX_BATCH, open_udp_pair, {{call_recvmsg, TIMED}}},
    {"recvmmsg", "", MAX_BATCH, open_udp_pair, {{call_recvmmsg, TIMED}}},
    {"__poll_chk", "", MAX_BATCH, watch_idle, {{call_poll_chk, TIMED}}},
    {"ppoll", "", MAX_BATCH, watch_idle, {{call_ppoll, TIMED}}},
    {"__ppoll_chk", "", MAX_BATCH, watch_idle, {{call_ppoll_chk, TIMED}}},
    {"pselect", "", MAX_BATCH, NULL, {{call_pselect, TIMED}}},
    {"epoll_pwait", "", MAX_BATCH, watch_idle, {{call_epoll_pwait, TIMED}}},
    {"epoll_pwait2", "", MAX_BATCH, watch_idle, {{call_epoll_pwait2, TIMED}}},
    {"epoll_wait, 256 ready", "", 8, watch_many_ready, {{call_epoll_wait, TIMED}}},
    {"getsockopt", "", MAX_BATCH, open_tcp_pair, {{call_getsockopt, TIMED}}},
    {"setsockopt", "", MAX_BATCH, open_tcp_pair, {{call_setsockopt, TIMED}}},
    {"socket", "", 32, NULL, {{call_socket, TIMED}, {close_slot, UNTIMED}}},
    {"bind", "", 32, NULL, {{new_socket, UNTIMED}, {call_bind, TIMED}, {close_slot, UNTIMED}}},
    {"shutdown",
     "",
     8,
     open_listener,
     {{new_connection, UNTIMED}, {call_shutdown, TIMED}, {hang_up, UNTIMED}}},
    {"dup2", "", MAX_BATCH, open_null, {{call_dup2, TIMED}}},
    {"dup3", "", MAX_BATCH, open_null, {{call_dup3, TIMED}}},
    {"fclose", "", MAX_BATCH, open_null, {{new_stream, UNTIMED}, {call_fclose, TIMED}}},
    {"execv, no such file", "", 32, NULL, {{call_execv, TIMED}}},
    {"gethostbyname", "", 16, NULL, {{call_gethostbyname, TIMED}}},
    {"gethostbyname_r", "", 16, NULL, {{call_gethostbyname_r, TIMED}}},
    {"getaddrinfo, 32 addresses", "", 2, NULL, {{call_getaddrinfo, TIMED}}},
    {0},
};
