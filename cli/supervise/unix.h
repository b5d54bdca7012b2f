/*
 * A unix connect is never made by us, since the server would see our credentials. We only hold it
 * until it would succeed, and the program then makes it.
 */
#pragma once

#include "cli/supervise/request.h"
#include "policy/base/destination.h"

bool unix_is_ours_to_hold(const struct request *request, const struct destination *destination,
                          int fd);

/* The thread from whose directory unix_probe starts a relative path. */
extern pid_t unix_probing_thread;

/* Gives what connect would, and leaves the socket alone. */
int unix_probe(int fd, const struct sockaddr *address, socklen_t length);
