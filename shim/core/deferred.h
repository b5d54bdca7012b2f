/*
 * Work that can wait for a pipe, a disk or another process must not hold up the host's other
 * threads. So the lock's holder only queues it, and does it in lock_leave, once the lock is free.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Runs without the lock, which it may take, and with signals held. `data` is 8-byte aligned. */
typedef void deferred_work(void *data, size_t size);

/*
 * Copies the data. Consecutive pieces for the same work arrive joined, so that it can open its
 * file once. A caller that does not hold the lock has the work done at once.
 */
void defer(deferred_work *work, void *data, size_t size);

/* Before the process ends: waits, without the lock, for what other threads have queued. */
void deferred_await_others(int64_t patience_ns);

void deferred_reset_after_fork(void);
