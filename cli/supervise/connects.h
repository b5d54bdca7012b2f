/*
 * Connects, which we make on the program's own socket.
 *
 * Most programs take any event on a socket for its outcome, so their call is held until there is
 * one. Go's returns EINPROGRESS at once: Go reads SO_ERROR after every event, and waits on if that
 * says EINPROGRESS. The filter stops that call too, so Go sees only what we tell it.
 */
#pragma once

#include "cli/supervise/request.h"
#include "policy/base/destination.h"

/* These two answer the request, now or later. They take over `fd`, the borrowed socket. */
void connects_serve(const struct request *request, struct destination *destination, int fd);
void connects_serve_error_reader(const struct request *request, int fd);

/* Counts the calls whose programs have stopped waiting. The lock must be held. */
void connects_drop_departed(int64_t now_ns);
