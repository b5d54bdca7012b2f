/* What we ask of a borrowed socket, and do to it, outside a dial. */
#pragma once

#include "shim/os/socket.h"

/* Whether it is a TCP socket that is free to connect. If so, reads what the program has tuned. */
bool tcp_is_unconnected(int fd, struct tuning *tuning);

/* An idle stream socket, TCP or unix, is writable and has no error. */
bool tcp_would_pass_for_connected(int fd);

/* Leaves a TCP socket with an error, as if it had been refused. False if it still has none. */
bool tcp_leave_failed(int fd);

/* Gives an edge-triggered poller a new event for a socket that has been writable for a while. */
void tcp_wake_writers(int fd);
