/* A connect to a unix path that a rule names. It has no "in progress" state, so it waits here. */
#pragma once

#include "policy/destination.h"

/* Returns the error, or 0. */
int connect_unix(int fd, const struct sockaddr *address, socklen_t length,
                 const struct destination *destination);
