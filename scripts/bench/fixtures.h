/* What the workloads need before they start, and the untimed steps between their calls. */
#pragma once

#include "scripts/bench/workload.h"

enum {
    MANY_EVENTS = 256,
    IDLE_DESCRIPTORS = 10000
};

action open_null, open_zero, open_high_null, open_listener, open_udp_pair, open_tcp_pair;

/* These put `fd` in `entries` and in the set `epoll_fd`, and the last three put others there too.
 */
action watch_idle, watch_ready, watch_many_ready, watch_idle_crowd, watch_crowd_and_ready;

action new_socket, new_nonblocking_socket, new_duplicate, new_connection, new_stream;
action drain_peer, close_slot, hang_up;
