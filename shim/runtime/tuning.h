/* What a program chose for its socket that a failed connect, or our disconnect, would lose. */
#pragma once

#include "policy/address.h"

enum tuned_option {
    TUNED_MAXSEG,
    TUNED_WINDOW_CLAMP,
    TUNED_SYNCNT,
    TUNED_OPTION_COUNT
};

/* All zero if the program chose nothing. */
struct tuning {
    int options[TUNED_OPTION_COUNT];
    uint16_t bound_port;
};

/* Which option this is, or TUNED_OPTION_COUNT. */
enum tuned_option tuning_option_for(int level, int name);
int tuning_read_option(int fd, enum tuned_option option);

/* The port that the socket is bound to, or 0. */
uint16_t tuning_read_port(int fd);

/* False if someone else has taken the port. */
bool tuning_restore(int fd, const struct tuning *tuning);

/* How long the program lets a handshake take, by TCP_SYNCNT and TCP_USER_TIMEOUT; or UNLIMITED. */
int64_t tuning_patience_ns(const struct tuning *tuning, int user_timeout_ms);
