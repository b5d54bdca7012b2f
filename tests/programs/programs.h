#pragma once

#include "tests/programs/services.h"

/*
 * The command is a line for sh that prints ANSWER, or fails with a message. In it, $RUN stands
 * before the program under test, the server is at $HOST and $PORT (or $URL), and $CLIENTS is the
 * folder of client scripts.
 */
struct program {
    const char *name;
    const struct service *service;
    const char *command;
    const char *launcher; /* what $RUN is when not bare; LD_PRELOAD unless given */
};

extern const struct program programs[];
extern const int program_count;
