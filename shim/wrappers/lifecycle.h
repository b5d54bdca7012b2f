/* The library's start and end in its host. */
#pragma once

#include "shim/core/process.h"

#include <stdatomic.h>

enum shim_state {
    SHIM_UNSTARTED,
    SHIM_STARTING,
    SHIM_ACTIVE,
    SHIM_DISABLED
};

extern _Atomic enum shim_state shim_state;

/* The supervisor of `retryshim run --supervise` retries our connects. */
extern bool shim_is_supervised;

bool shim_start(void) __attribute__((cold));

/* Whether a network call is ours to handle, or only to forward. A hook's own calls are not. */
ALWAYS_INLINE bool shim_is_active(void)
{
    enum shim_state state = atomic_load_explicit(&shim_state, memory_order_acquire);
    return likely(state == SHIM_ACTIVE) ? likely(!lock_is_mine)
                                        : state == SHIM_UNSTARTED && shim_start();
}

/* The process is ending. Makes no system call unless there is something to say. */
void shim_finish(void);

/* The program is about to be replaced, unless the exec fails. */
void shim_before_exec(void);

/* The host is closing stderr, perhaps in its exit handler, so the table cannot wait. */
void shim_before_closing_stderr(void);

/* Around a dup2 onto stderr. One that replaces the live stderr is a redirection, which we follow.
 */
bool shim_before_replacing_stderr(void);
void shim_after_replacing_stderr(void);
