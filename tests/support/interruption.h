/* Signals and second threads: the things that happen to a call while it waits. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

extern atomic_int signals_caught;

/* Installs a handler that only counts. */
void catch_signal(int number, int flags);
/* SIGALRM at this period, so that one which comes too early to interrupt is not the last. */
void start_alarms(int period_ms, int flags);
void stop_alarms(void);

pthread_t start_thread(void *(*run)(void *), void *argument);
void *join_thread(pthread_t thread);
/* Returns once every other thread of the process sleeps in the kernel. */
void await_sleeping_threads(void);
