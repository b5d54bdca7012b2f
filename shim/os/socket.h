/* Questions about a socket, and the few things we do to one. None of this needs the lock. */
#pragma once

#include "policy/base/address.h"

enum socket_state {
    SOCKET_CONNECTING,
    SOCKET_CONNECTED, /* or was: a connection that was accepted and then reset counts */
    SOCKET_CLOSED,    /* never connected: fresh, failed or disconnected */
    SOCKET_NOT_TCP,
};

typedef int connect_function(int fd, const struct sockaddr *address, socklen_t length);

/* Tells one socket from any that later takes its descriptor. 0 if `fd` is not a socket. */
uint64_t socket_identity(int fd);

/* Consumes nothing. */
enum socket_state socket_state(int fd);

/*
 * The same, but a handshake that raises an event has failed. An ICMP error that arrives while
 * connect still owns the socket leaves it connecting, with POLLERR up and a soft error to read.
 */
enum socket_state socket_handshake_state(int fd);
int socket_take_error(int fd);
/* A rejected handshake's ICMP errors outlast a disconnect, and would raise POLLERR for ever. */
void socket_discard_queued_errors(int fd);

/* Whose a socket's events are. The mark is on the socket, so it reaches every process. */
enum socket_audience {
    SOCKET_PRIVATE,
    SOCKET_LENT,  /* a child has inherited it, perhaps by chance, and still lives */
    SOCKET_SHARED /* it is watched by SIGIO, or was given to another process */
};

enum socket_audience socket_audience(int fd);
void socket_mark_shared(int fd);
/* Lends a private socket to `child`, or passes on one that is lent to `holder`. 0 takes it back. */
void socket_mark_lent(int fd, pid_t holder, pid_t child);

/* Whether its events may reach someone without passing us. */
static inline bool socket_is_watched_unseen(int fd)
{
    return socket_audience(fd) != SOCKET_PRIVATE;
}

bool socket_is_nonblocking(int fd);

/* SO_SNDTIMEO or SO_RCVTIMEO, or UNLIMITED. */
int64_t socket_timeout_ns(int fd, int option);

/* TCP proper. MPTCP and Fast Open sockets cannot be parked, or told apart from connected ones. */
bool socket_is_plain_tcp(int fd);
/* With TCP_QUICKACK off, a handshake can be reset before the server has accepted it. */
bool socket_delays_last_ack(int fd);
bool socket_is_unix_stream(int fd);
bool socket_has_peer(int fd);
/* Whether its last connect was to this peer, however that went. */
bool socket_was_aimed_at(int fd, const union inet_sockaddr *peer);

bool socket_local_address(int fd, union inet_sockaddr *address);

/* Connecting again and again to a closed port in the ephemeral range ends up doing this. */
bool socket_is_connected_to_itself(int fd);

/*
 * Drops a handshake or a connection, which leaves ECONNRESET in the socket. gVisor refuses, and so
 * does Linux 5.10 while another thread is blocked on the socket.
 */
bool socket_abort(int fd);

/* The same, but leaves no error. */
bool socket_disconnect(int fd);

/* Resets a connection, and leaves the socket as if its peer had. */
void socket_reset(int fd);

/* Starts a handshake without waiting, even on a blocking socket. NULL asks the kernel directly. */
int socket_start_connect(int fd, connect_function *connect_by, const struct sockaddr *address,
                         socklen_t length);

/* Copies what has arrived, and consumes neither that nor the socket's error. */
size_t socket_peek(int fd, void *buffer, size_t size);
/* Drops at most that much of what has arrived. */
void socket_skip(int fd, size_t size);
void socket_end_sending(int fd);

/* Over the connection's life. A FIN counts as a byte. */
struct byte_counts {
    uint64_t sent; /* handed to the kernel */
    uint64_t received;
};

struct byte_counts socket_byte_counts(int fd);

/* What a program chose for its socket that a failed connect, or our disconnect, would lose. */

enum tuned_option {
    TUNED_MAXSEG,
    TUNED_WINDOW_CLAMP,
    TUNED_SYNCNT,
    TUNED_OPTION_COUNT
};

/* All zero if the program chose nothing. */
struct tuning {
    int options[TUNED_OPTION_COUNT];
    uint16_t bound_port;
};

/* Which option this is, or TUNED_OPTION_COUNT. */
enum tuned_option tuning_option_for(int level, int name);
int tuning_read_option(int fd, enum tuned_option option);

/* The port that the socket is bound to, or 0. */
uint16_t tuning_read_port(int fd);

/* A port that was bound as 0 is free for anyone after a failure, and is lost if it was taken. */
void tuning_restore(int fd, const struct tuning *tuning);

/* How long the program lets a handshake take, by TCP_SYNCNT and TCP_USER_TIMEOUT; or UNLIMITED. */
int64_t tuning_patience_ns(const struct tuning *tuning, int user_timeout_ms);
