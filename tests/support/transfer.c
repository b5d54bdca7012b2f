#include "tests/support/transfer.h"

#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#define MESSAGE_OF(data, size)                                  \
    {                                                           \
        .msg_iov = &(struct iovec){data, size}, .msg_iovlen = 1 \
    }

static ssize_t by_send(int fd, void *data, size_t size)
{
    return send(fd, data, size, 0);
}

static ssize_t by_sendto(int fd, void *data, size_t size)
{
    return sendto(fd, data, size, 0, NULL, 0);
}

static ssize_t by_sendmsg(int fd, void *data, size_t size)
{
    return sendmsg(fd, &(struct msghdr)MESSAGE_OF(data, size), 0);
}

static ssize_t by_sendmmsg(int fd, void *data, size_t size)
{
    struct mmsghdr batch = {.msg_hdr = MESSAGE_OF(data, size)};
    return sendmmsg(fd, &batch, 1, 0) == 1 ? (ssize_t)batch.msg_len : -1;
}

static ssize_t by_write(int fd, void *data, size_t size)
{
    return write(fd, data, size);
}

static ssize_t by_writev(int fd, void *data, size_t size)
{
    return writev(fd, &(struct iovec){data, size}, 1);
}

static ssize_t by_recv(int fd, void *data, size_t size)
{
    return recv(fd, data, size, 0);
}

static ssize_t by_recvfrom(int fd, void *data, size_t size)
{
    return recvfrom(fd, data, size, 0, NULL, NULL);
}

static ssize_t by_recvmsg(int fd, void *data, size_t size)
{
    return recvmsg(fd, &(struct msghdr)MESSAGE_OF(data, size), 0);
}

static ssize_t by_recvmmsg(int fd, void *data, size_t size)
{
    struct mmsghdr batch = {.msg_hdr = MESSAGE_OF(data, size)};
    return recvmmsg(fd, &batch, 1, 0, NULL) == 1 ? (ssize_t)batch.msg_len : -1;
}

static ssize_t by_read(int fd, void *data, size_t size)
{
    return read(fd, data, size);
}

static ssize_t by_readv(int fd, void *data, size_t size)
{
    return readv(fd, &(struct iovec){data, size}, 1);
}

const struct transfer_call send_calls[SEND_CALL_COUNT] = {
    {"send", by_send},         {"sendto", by_sendto}, {"sendmsg", by_sendmsg},
    {"sendmmsg", by_sendmmsg}, {"write", by_write},   {"writev", by_writev},
};

const struct transfer_call receive_calls[RECEIVE_CALL_COUNT] = {
    {"recv", by_recv},         {"recvfrom", by_recvfrom}, {"recvmsg", by_recvmsg},
    {"recvmmsg", by_recvmmsg}, {"read", by_read},         {"readv", by_readv},
};
