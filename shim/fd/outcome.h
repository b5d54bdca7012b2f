/*
 * Calls that need a pending socket's outcome: connect, and I/O. Each moves the dial on, since some
 * programs never wait; on a blocking socket it then waits here, as the kernel would have.
 * These take the lock, and return an error or 0.
 */
#pragma once

#include "shim/fd/connection.h"
#include "shim/fd/transfer.h"

#include <signal.h>

/* The result when the descriptor is not pending after all, and the real call should be made. */
enum {
    NOT_DIALLING = -1
};

/* For a blocking connect whose dial is held. Signals must be held since before it was started. */
int connection_finish_connect(int fd, int64_t started_ns, const sigset_t *program_mask);

int connection_connect_again(int fd);

/* 0 means that the receive may go ahead. */
int connection_before_receive(int fd, int flags);
/* 0 means the same. Otherwise this is the send's result: the dial has sent it, or it fails. */
ssize_t connection_before_send(const struct transfer *transfer);

/* I/O on a first attempt has just returned. True if the call should start over. */
bool connection_after_first_io(int fd, ssize_t result, int error);
