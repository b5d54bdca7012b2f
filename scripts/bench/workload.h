/* A workload is a few calls, made in batches through either libc's functions or the wrappers. */
#pragma once

#include "shim/fd/real.h"
#include "tests/support/sockets.h"

/* clang-format off */
#define API_FUNCTIONS(X) \
    X(socket) X(connect) X(bind) X(shutdown) X(getsockopt) X(setsockopt) X(accept) \
    X(getaddrinfo) X(gethostbyname) X(gethostbyname_r) \
    X(send) X(sendto) X(sendmsg) X(sendmmsg) X(write) X(writev) \
    X(recv) X(recvfrom) X(recvmsg) X(recvmmsg) X(read) X(readv) \
    X(poll) X(ppoll) X(select) X(pselect) \
    X(epoll_ctl) X(epoll_wait) X(epoll_pwait) X(epoll_pwait2) \
    X(close) X(fclose) X(dup) X(dup2) X(dup3) X(fcntl) X(execv) \
    X(__poll_chk) X(__ppoll_chk) X(__read_chk) X(__recv_chk) X(__recvfrom_chk)
/* clang-format on */

#define API_MEMBER(name) __typeof__(name) *(name);
struct api {
    API_FUNCTIONS(API_MEMBER)
};

enum {
    MAX_BATCH = 128,
    MAX_STEPS = 5,
    SMALL_SIZE = 64,
    LARGE_SIZE = 32 * 1024
};

/* What one thread's calls work on. */
struct fixture {
    const struct api *api;
    int fd;
    int peer; /* the other end of `fd`, or a listener */
    int epoll_fd;
    struct address address;
    struct pollfd *entries;
    int entry_count;
    struct slot {
        int fd;
        int accepted;
        FILE *stream;
    } slots[MAX_BATCH], *slot; /* one for each call of a batch, and the present call's */
    char bytes[LARGE_SIZE];
};

typedef void action(struct fixture *fixture);

struct step {
    action *run;
    enum {
        UNTIMED,
        TIMED
    } timing;
};

/* Each step is taken for the whole batch before the next begins. */
struct workload {
    const char *name;
    const char *target; /* the highest acceptable ratio, or "" */
    int batch;
    action *set_up;
    struct step steps[MAX_STEPS];
};

/* Each list ends with an empty entry. */
extern const struct workload main_workloads[], returning_workloads[], other_workloads[];
extern const struct workload in_flight_workloads[], pending_workloads[];
extern const struct workload redis_workloads[], http_workloads[];
