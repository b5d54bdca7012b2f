#include "scripts/bench/fixtures.h"

#include "tests/support/expect.h"

#include <stdlib.h>
#include <sys/eventfd.h>

enum {
    HIGH_DESCRIPTOR = 9000
};

void open_null(struct fixture *f)
{
    f->fd = MUST(open("/dev/null", O_WRONLY));
    f->peer = MUST(dup(f->fd));
}

void open_zero(struct fixture *f)
{
    f->fd = MUST(open("/dev/zero", O_RDONLY));
}

void open_high_null(struct fixture *f)
{
    open_null(f);
    f->fd = MUST(fcntl(f->fd, F_DUPFD, HIGH_DESCRIPTOR));
}

void open_listener(struct fixture *f)
{
    f->peer = listen_on(LOOPBACK, 0);
    f->address = address_of(LOOPBACK, local_port(f->peer));
}

void open_udp_pair(struct fixture *f)
{
    f->peer = socket_for(LOOPBACK, SOCK_DGRAM | SOCK_NONBLOCK);
    bind_to(f->peer, LOOPBACK, 0);
    f->address = address_of(LOOPBACK, local_port(f->peer));
    f->fd = socket_for(LOOPBACK, SOCK_DGRAM | SOCK_NONBLOCK);
    MUST(connect(f->fd, &f->address.any, f->address.size));
}

void open_tcp_pair(struct fixture *f)
{
    int listener = listen_on(LOOPBACK, 0);
    f->fd = MUST(dial(LOOPBACK, local_port(listener)));
    set_option(f->fd, IPPROTO_TCP, TCP_NODELAY, 1);
    f->peer = accept_one(listener);
}

static void watch(struct fixture *f, int fd, short events)
{
    if (!f->entries) {
        f->entries = calloc(IDLE_DESCRIPTORS + 2, sizeof *f->entries);
        f->epoll_fd = MUST(epoll_create1(0));
    }
    EXPECT(f->entries);
    f->entries[f->entry_count++] = (struct pollfd){fd, events, 0};
    MUST(epoll_ctl(f->epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){events, {.fd = fd}}));
}

static void watch_counters(struct fixture *f, int how_many, unsigned value)
{
    for (int i = 0; i < how_many; i++) {
        f->fd = MUST(eventfd(value, 0));
        watch(f, f->fd, POLLIN);
    }
}

void watch_idle(struct fixture *f)
{
    watch_counters(f, 1, 0);
}

void watch_ready(struct fixture *f)
{
    watch_counters(f, 1, 1);
}

void watch_many_ready(struct fixture *f)
{
    watch_counters(f, MANY_EVENTS, 1);
}

/* Nothing listens on the port, so the library keeps this connect pending. */
void watch_idle_crowd(struct fixture *f)
{
    watch(f, begin_connect(LOOPBACK, PORT), POLLOUT);
    watch_counters(f, IDLE_DESCRIPTORS, 0);
}

void watch_crowd_and_ready(struct fixture *f)
{
    watch_idle_crowd(f);
    watch_ready(f);
}

void new_socket(struct fixture *f)
{
    f->slot->fd = socket_for(LOOPBACK, SOCK_STREAM);
}

void new_nonblocking_socket(struct fixture *f)
{
    f->slot->fd = socket_for(LOOPBACK, SOCK_STREAM | SOCK_NONBLOCK);
}

void new_duplicate(struct fixture *f)
{
    f->slot->fd = MUST(dup(f->fd));
}

void new_connection(struct fixture *f)
{
    new_socket(f);
    MUST(connect(f->slot->fd, &f->address.any, f->address.size));
}

void new_stream(struct fixture *f)
{
    f->slot->stream = fdopen(MUST(dup(f->fd)), "w");
    EXPECT(f->slot->stream);
}

void drain_peer(struct fixture *f)
{
    while (recv(f->peer, f->bytes, sizeof f->bytes, MSG_DONTWAIT) > 0)
        continue;
}

void close_slot(struct fixture *f)
{
    MUST(close(f->slot->fd));
}

/* A reset leaves nothing in TIME_WAIT to slow the next connect. */
void hang_up(struct fixture *f)
{
    close_with_reset(f->slot->fd);
    accept_all(f->peer);
}
