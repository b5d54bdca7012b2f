/* Who we are: facts about the process that the runtime lives in. */
#pragma once

#include "policy/base/hash.h"
#include "policy/config/rule.h"
#include "shim/os/fast_path.h"

#include <errno.h>
#include <stdbool.h>
#include <sys/types.h>

struct process {
    pid_t pid;
    unsigned generation;       /* forks since the program started; older state is a parent's */
    _Atomic unsigned children; /* forks that it has made */
    int64_t started_ns;
};

extern struct process process;

/* Set by vfork, whose child runs on this thread's memory. */
extern _Thread_local bool process_may_be_vfork_child;
bool process_ask_if_vfork_child(void);

/* Needs no lock, and makes a system call only after a vfork. */
static inline bool process_is_vfork_child(void)
{
    return unlikely(process_may_be_vfork_child) && process_ask_if_vfork_child();
}

/* errno, without the call into libc that each mention of it is. Needs no lock. */
extern _Thread_local int *thread_errno_place;
ALWAYS_INLINE int *thread_errno(void)
{
    if (unlikely(!thread_errno_place))
        thread_errno_place = &errno;
    return thread_errno_place;
}

/* These three need no lock. */
void process_start(int64_t started_ns);
void process_before_fork(void);
void process_after_fork(void);

/* For `retryshim run`, which logs and reports in the name of its command. */
void process_take_name(const char *path);

/* Only its first call needs the lock. */
const struct program *process_program(void);

/* The program's name, printable. */
const char *process_name(void);

/* For jitter. It starts from RETRY_SEED if that is set, and differs in every forked child. */
struct random *process_random(void);

/* Copies the last component of a path. */
void program_name_from_path(char name[NAME_SIZE], const char *path);

/*
 * The one lock. It is taken only once something has failed or needs special care; the healthy path
 * never sees it. Its holder has signals blocked and cancellation off, so no handler can find it
 * held or jump out from under it. Runtime functions expect it held unless they say otherwise.
 */

extern _Thread_local bool lock_is_mine;
/* For work that may wait. If set, lock_leave clears and runs it once the lock is free. */
extern _Thread_local void (*lock_epilogue)(void);

/*
 * False if the caller must stand aside: it is a hook, which runs under the lock, or a vfork child,
 * which shares our memory but not our descriptors.
 */
bool lock_enter(void);

/* Puts errno back as it was at lock_enter. Does nothing if that failed. */
void lock_leave(void);

void lock_reset_after_fork(void);

/* Changes after the runtime may have learnt something: as the lock is left, and at each lookup. */
extern _Atomic uint32_t knowledge_version;
