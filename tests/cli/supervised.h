/* What the tests of `run --supervise` share. */
#pragma once

#include "tests/cli/shell.h"

#define SUPERVISED                                                                                 \
    AS_ORDINARY_USER "retryshim run --supervise --stats off --log-level off --report " REPORT_FILE \
                     " "
#define STATIC_KNOCK "busybox nc " LOOPBACK " 7000 -e true"

/* The number after "NAME=" at the start of a line, as the client `dials` prints; or 0. */
long long figure(const char *output, const char *name);

/* Starts a server that takes any number of connections, with these flags of `dials`. */
void start_acceptor(const char *flags, const char *ip);

/* Starts the client `zone` as a nameserver. It answers from the file that is named by its address.
 */
void start_nameserver(const char *ip, const char *zone);
