/* A system call that the filter has stopped, and its answer: seccomp_unotify(2). */
#pragma once

#include "policy/base/address.h"

#include <sys/un.h>

struct request {
    uint64_t id;
    pid_t thread;
    bool is_connect;  /* otherwise it is landlock_restrict_self */
    int fd;           /* the caller's */
    socklen_t length; /* 0 if the address is too long or cannot be read */
    union {
        union inet_sockaddr inet;
        struct sockaddr_un local;
        struct sockaddr_storage longest;
    } address;
};

/* An answer is an errno or one of these. */
enum {
    ANSWER_NOT_YET = -1,
    ANSWER_BY_KERNEL = -2 /* the caller makes its own system call after all */
};

void request_listen(int fd);
int request_listener(void);

/* Once the listener is readable. False if the caller has been interrupted meanwhile. */
bool request_receive(struct request *request);

/* False once a signal has interrupted or killed the caller. Nothing else tells us of that. */
bool request_is_waiting(const struct request *request);
bool request_answer(const struct request *request, int answer);
