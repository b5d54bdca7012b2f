/*
 * An idle socket polls as connected, so one that waits for its next attempt is parked: it starts a
 * real handshake with port 0 of its own address, and ignores the refusal, because it accepts only
 * packets with a TTL of 255. The kernel then gives every "still connecting" answer by itself.
 */
#pragma once

#include "policy/base/number.h"
#include "shim/os/socket.h"

#define LONGEST_BACKSTOP_DELAY_NS (5 * SECOND)

/* The options that parking borrows. */
enum borrowed_option {
    BORROWED_MIN_TTL,
    BORROWED_MIN_HOPS,
    BORROWED_USER_TIMEOUT,
    BORROWED_COUNT
};

struct parking {
    bool is_parked;
    bool is_borrowed[BORROWED_COUNT];
    int programs_values[BORROWED_COUNT];
    bool needs_key; /* refusals arrive with a TTL of 255 here */
    bool has_key;
    union inet_sockaddr dead_end;
    int64_t since_ns;    /* when the present handshake began */
    int64_t backstop_ns; /* when the kernel will fail it */
};

/*
 * Parks the socket until a little after `wake_ns`. Then the kernel fails it, which ends any wait
 * that we could not see or shorten. False if it cannot be parked.
 */
bool parking_begin(struct parking *parking, int fd, const union inet_sockaddr *peer,
                   const struct tuning *tuning, int64_t now_ns, int64_t wake_ns);
/* Consumes the error of a parked socket that has failed, and says whether someone caused it. */
bool parking_was_aborted(struct parking *parking, int fd);

/* Up to `delay_ns` after `wake_ns`, on a grid, so that a crowd's backstops come due together. */
int64_t parking_delay(int64_t wake_ns, int64_t delay_ns);

/* Keeps the backstop behind `wake_ns`. It also works on a real handshake, begun at `since_ns`. */
void parking_set_backstop(struct parking *parking, int fd, int64_t wake_ns);

/* The latest `wake_ns` that the backstop allows, or 0. */
int64_t parking_lasts_until_ns(const struct parking *parking);

/* Gives the program its options back. The handshake is left as it is. */
void parking_end(struct parking *parking, int fd);

/* Makes the kernel hold an error for the socket, and wake its waiters, as after a refusal. */
void parking_fail_socket(struct parking *parking, int fd, const union inet_sockaddr *peer);

/* The program's own TCP_USER_TIMEOUT. */
int parking_user_timeout_ms(const struct parking *parking, int fd);
bool parking_borrows(int level, int name);

/* Around the program's own access to such an option, so that it sees and sets its own value. */
void parking_lend_options(struct parking *parking, int fd);
void parking_reclaim_options(struct parking *parking, int fd);
