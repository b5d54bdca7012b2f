/*
 * The runtime is what the library and the supervisor share: it puts the policy to work in one
 * process. This is its life cycle. Its functions need no lock unless they say so.
 */
#pragma once

#include "shim/core/slow_path.h"

/* Set by `retryshim run --supervise`, whose supervisor then handles every connect. */
#define SUPERVISED_VARIABLE "RETRYSHIM_SUPERVISED"

/* Reads the settings, silently: complaints wait for the first network call. NULL is no settings. */
void runtime_start(char *const *environment);

/* With the lock, when a call is retried or fails: says which RETRY_* variables were of no use. */
void runtime_report_doubts(void);

/* With the lock. Follows RETRY_CONFIG, and changes whenever its rules do. 0 if there is no file. */
unsigned runtime_rules_version(void);

/* Until a network call has begun them, a wait or a read does none: the program may have no network.
 */
extern _Atomic bool runtime_chores_have_begun;

bool runtime_has_due_chores(void);
void runtime_do_due_chores(void);

/* At the start of every network call: prints waiting complaints, and follows RETRY_CONFIG. */
static inline void runtime_do_chores(void)
{
    if (unlikely(PEEK(slow_path_reasons) & SLOW_PATH_CHORES))
        runtime_do_due_chores();
}

/* In a forked child, which counts from zero. */
void runtime_reset_after_fork(void);
