/* Why a failed attempt was not followed by another. */
#pragma once

#include <stdbool.h>

/* State files store these numbers: add new ones at the end. */
enum reason {
    REASON_NONE,
    REASON_ATTEMPTS,
    REASON_DEADLINE,
    REASON_RETRIES_OFF,
    REASON_NOT_LISTED,
    REASON_UNSAFE,
    REASON_NEXT_ADDRESS,
    REASON_LINK_LOCAL,
    REASON_NO_IPV6,
    REASON_PAUSED,
    REASON_HOOK,
    REASON_CANNOT_PARK,
    REASON_UNSEEN_WAIT,
    REASON_LOOPBACK_IPV6, /* only in state files */
    REASON_UNNAMED_PATH,
    REASON_OWN_NAME,
    REASON_OWN_TIMEOUT,
    REASON_SHARED_SOCKET,
    REASON_NOT_READY,
    REASON_LEARNT_TIMEOUT,
    REASON_LEARNT_STAND_IN,
    REASON_HOST_LIST,
    REASON_POOL,
    REASON_TRIAL,
    REASON_EVENT_LOOP,
    REASON_ANOTHER_LOOKUP,
    REASON_HEALTH_CHECK,
    REASON_COUNT
};

/* A clause that follows "not retried: " or "gave up: ". */
const char *reason_text(enum reason reason);

/* Whether the program got its error so that it could go elsewhere. */
bool reason_is_stand_in(enum reason reason);
