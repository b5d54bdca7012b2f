/* Every call that sends or receives on a socket, behind one signature. */
#pragma once

#include <sys/types.h>

struct transfer_call {
    const char *name;
    ssize_t (*move)(int fd, void *data, size_t size);
};

enum {
    SEND_CALL_COUNT = 6,
    RECEIVE_CALL_COUNT = 6
};

extern const struct transfer_call send_calls[SEND_CALL_COUNT];
extern const struct transfer_call receive_calls[RECEIVE_CALL_COUNT];
