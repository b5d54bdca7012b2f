/* A system call that the filter has stopped, and its answer: seccomp_unotify(2). */
#pragma once

#include "policy/base/address.h"

#include <sys/un.h>

enum request_kind {
    REQUEST_CONNECT,
    REQUEST_SOCKET_ERROR, /* getsockopt(SO_ERROR) */
    REQUEST_SENDTO,
    REQUEST_NEW_THREAD,
    REQUEST_LANDLOCK
};

struct request {
    uint64_t id;
    enum request_kind kind;
    pid_t thread;
    uint64_t instruction; /* where the call was made */
    int fd;               /* the caller's */
    uint64_t buffer;      /* in the caller's memory: sendto's data, or getsockopt's value */
    size_t size;          /* of sendto's data */
    socklen_t length;     /* 0 if the address is too long or cannot be read */
    union {
        union inet_sockaddr inet;
        struct sockaddr_un local;
        struct sockaddr_storage longest;
    } address;
};

/* An answer is 0, an errno, or one of these. */
enum {
    ANSWER_NOT_YET = -1,
    ANSWER_BY_KERNEL = -2 /* the caller makes its own system call after all */
};

/* Nothing tells us that a caller has left, so whoever holds its call looks this often. */
#define LOOK_INTERVAL_NS (250 * MILLISECOND)

/* Before the supervisor is forked. */
void request_prepare(void);

void request_listen(int fd);
int request_listener(void);

/* Once the listener is readable. False if the caller has been interrupted meanwhile. */
bool request_receive(struct request *request);

/* False once a signal has interrupted or killed the caller. */
bool request_is_waiting(const struct request *request);
bool request_answer(const struct request *request, int answer);

/* In place of request_listen, after the supervisor was killed. Returns its last call. */
struct request request_take_over(int fd);
/* Lets go of every call that it had taken and not answered. */
void request_pass_all_taken(void);

/*
 * Whether some caller may lately have got EINTR in place of our answer, and been left with an idle
 * socket. Nothing says which: a call that is interrupted before we take it leaves only a gap.
 */
bool request_may_have_been_lost(void);
