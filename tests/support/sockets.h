/* Short forms of the socket calls. They go through the library like any program's. */
#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdbool.h>
#include <sys/socket.h>

/* Every test has a network to itself, so fixed ports are free. */
enum {
    PORT = 7000,
    OTHER_PORT = 7001
};
#define LOOPBACK "127.0.0.1"
#define DESTINATION "127.0.0.1:7000"

struct address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    };
    socklen_t size;
};

struct address address_of(const char *ip, int port);
/* A socket of the address's family. The type may include SOCK_NONBLOCK. */
int socket_for(const char *ip, int type);
void bind_to(int fd, const char *ip, int port);
int connect_to(int fd, const char *ip, int port);
/* A blocking connect on a new socket: the socket, or -1 and errno. */
int dial(const char *ip, int port);
/* The usual loop over a name's addresses: the socket, or -1 and the last errno. */
int dial_name(const char *name, int port);
/* A non-blocking connect on a new socket, which must answer EINPROGRESS. */
int begin_connect(const char *ip, int port);

/* The kernel completes handshakes on a listener, so most tests need no other server. */
int listen_on(const char *ip, int port);
int accept_one(int listener);
/* Accepts and closes all the connections that wait, and counts them. */
int accept_all(int listener);
void close_with_reset(int fd);

int get_option(int fd, int level, int name);
void set_option(int fd, int level, int name, int value);
void set_timeout(int fd, int name, int timeout_ms);
void set_blocking(int fd, bool blocking);
int socket_error(int fd);
int local_port(int fd);
/* -1 unless the socket is connected. */
int peer_port(int fd);

/* One poll of one descriptor: its revents, or 0 after the time-out. */
int poll_one(int fd, int events, int timeout_ms);
/* The same for POLLOUT, by a system call that the library cannot see. */
int unseen_poll(int fd, int timeout_ms);
/* Polls until a pending connect ends, and returns its SO_ERROR. */
int await_outcome(int fd);
/* Polls until a pending connect ends, which must be with a connection to the port. */
void await_connection(int fd, int port);
/* The socket gives every answer that the kernel gives for one that is still connecting. */
void expect_connecting(int fd);
