/* Short forms of epoll. An event carries a tag and never the descriptor, as in real loops. */
#pragma once

#include <stdint.h>
#include <sys/epoll.h>

#define TAG 0xfeedface12345678ULL

int new_epoll(void);
void watch(int epoll, int operation, int fd, uint32_t events);
/* A new epoll that watches the descriptor. */
int epoll_watching(int fd, uint32_t events);
/* The bits of the one event that arrives, or 0 after the time-out. */
uint32_t next_events(int epoll, int timeout_ms);

/* A thread that waits for nothing, for ever, and so runs the library's timers. */
void start_idle_event_loop(void);
