/*
 * Stands between a program and the nameservers of resolv.conf, so that its queries can be seen and
 * held. Most resolvers connect a datagram socket; we connect it to a socket of ours instead. musl
 * uses sendto, and that call is held.
 */
#pragma once

#include "cli/supervise/request.h"

/* For a connect or sendto to that nameserver, on the borrowed socket `fd`. Returns an answer. */
int relay_serve(const struct request *request, int fd, size_t server);
