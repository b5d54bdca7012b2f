#include "policy/reason.h"

static const char texts[REASON_COUNT][80] = {
    [REASON_ATTEMPTS] = "no attempts are left",
    [REASON_DEADLINE] = "the deadline has passed",
    [REASON_RETRIES_OFF] = "retries are off (attempts=1)",
    [REASON_NOT_LISTED] = "the error is not listed in `on`",
    [REASON_UNSAFE] = "another attempt is never safe after this error on this socket",
    [REASON_NEXT_ADDRESS] =
        "another of the name's addresses may be up (addresses=each retries all)",
    [REASON_LINK_LOCAL] = "a link-local address needs a rule that names it",
    [REASON_NO_IPV6] = "this host has no IPv6 route there, and no rule names the destination",
    [REASON_PAUSED] = "the breaker has paused retries to this destination",
    [REASON_HOOK] = "a hook said to give up",
    [REASON_CANNOT_PARK] = "this socket cannot be kept waiting between attempts",
    [REASON_UNSEEN_WAIT] = "the program learnt of the failure through a wait that is not wrapped",
    [REASON_LOOPBACK_IPV6] = "under --supervise, ::1 needs a rule that names it",
    [REASON_UNNAMED_PATH] = "a unix path needs a retry rule that names it",
    [REASON_OWN_NAME] = "this machine's own name needs a rule that names it",
    [REASON_OWN_TIMEOUT] = "the program's own time-out came",
    [REASON_SHARED_SOCKET] = "a signal or another process watches this socket",
    [REASON_NOT_READY] = "the server is not ready, and the opening cannot be sent again",
    [REASON_LEARNT_TIMEOUT] =
        "the program's own time-out, seen on an earlier call, is about to come",
    [REASON_LEARNT_STAND_IN] = "the program was seen to fail over to a destination that may be up",
    [REASON_HOST_LIST] = "another host of the program's host list may be up",
    [REASON_POOL] = "another member of its pool may be up (failover=pool)",
    [REASON_TRIAL] = "one call was let fail, to see whether the program fails over",
    [REASON_EVENT_LOOP] = "this thread runs the event loop of a process that serves",
    [REASON_ANOTHER_LOOKUP] = "this process serves, and another thread already waits in a lookup",
    [REASON_HEALTH_CHECK] = "a health check needs a rule that names its destination",
};

const char *reason_text(enum reason reason)
{
    return texts[reason < REASON_COUNT ? reason : REASON_NONE];
}

bool reason_is_stand_in(enum reason reason)
{
    return reason == REASON_NEXT_ADDRESS || reason == REASON_HOST_LIST || reason == REASON_POOL ||
           reason == REASON_LEARNT_STAND_IN || reason == REASON_TRIAL;
}
