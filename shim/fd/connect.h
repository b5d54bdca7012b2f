/* connect, with retries. It returns and sets errno as connect does. */
#pragma once

#include "policy/base/destination.h"

#include <sys/socket.h>

int connect_with_retries(int fd, const struct sockaddr *address, socklen_t length);
