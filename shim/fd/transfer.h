/* The arguments of any send or receive, and a way to move a part of its bytes. */
#pragma once

#include "policy/base/destination.h"

#include <sys/socket.h>

struct transfer {
    ssize_t (*move)(const struct transfer *transfer); /* makes the real call */
    int fd;
    int flags;
    const void *data; /* bytes, iovecs, a msghdr, mmsghdrs or a file's offset, as `form` says */
    size_t count;
    enum {
        FORM_BYTES,
        FORM_VECTOR,
        FORM_MESSAGE,
        FORM_MESSAGES,
        FORM_FILE
    } form;
    bool takes_any_file; /* read, write and the like, which are not only for sockets */
    const struct sockaddr *address;
    union {
        socklen_t address_length; /* of sendto */
        socklen_t *address_room;  /* of recvfrom */
        void *timeout;            /* of recvmmsg */
        int source_fd;            /* of sendfile */
    };
};

/* The functions that read the program's memory leave a bad pointer for the kernel to refuse. */

/* The header of its first message, or NULL. */
const struct msghdr *transfer_header(const struct transfer *transfer);

/* False if a send names no peer. */
bool transfer_read_peer(const struct transfer *transfer, struct destination *peer);

/* 0 if it cannot be moved in parts. */
size_t transfer_size(const struct transfer *transfer);

/* Makes the real call for at most `limit` bytes, of those after the first `skipped`. */
ssize_t transfer_move_part(const struct transfer *transfer, size_t skipped, size_t limit);

/* How many bytes a call with this result has moved. */
size_t transfer_bytes_moved(const struct transfer *transfer, ssize_t result);
