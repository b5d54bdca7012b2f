/* Retries a lookup by name, whichever of libc's functions makes it. */
#pragma once

#include "policy/names.h"
#include "shim/os/fast_path.h"

#include <netdb.h>

struct lookup_method {
    /* Makes the real call. Returns its error, or ATTEMPT_VOID. */
    int (*ask)(void *context);
    void (*read_answer)(void *context, struct answer *answer);
    void (*discard)(void *context);
};

/* Whether the lookup is ours to handle. An address in digits needs no resolver, and cannot recover.
 */
bool lookup_is_ours(const char *name);

/* Returns the final error, or ATTEMPT_VOID. If it is not the last `ask`'s, it is an injected one.
 */
int lookup_with_retries(const char *name, const struct lookup_method *method, void *context);

/* A frame and not a flag, because a handler can also leave by an exception, or switch stacks. */
extern _Thread_local uintptr_t lookup_frame;
bool lookup_frame_is_live(void);

/* Whether this thread is inside a lookup, whose NSS modules must not be retried in turn. */
static inline bool lookup_is_under_way(void)
{
    return unlikely(lookup_frame != 0) && lookup_frame_is_live();
}

/* This thread is making a long jump, and so leaves any lookup that it is in. */
void lookup_note_jump(void);

void lookup_read_addrinfo(const struct addrinfo *list, struct answer *answer);

/* One real lookup, unseen by the policy. */
bool lookup_once(const char *name, struct answer *answer);
