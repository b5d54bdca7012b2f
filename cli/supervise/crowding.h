/*
 * When a goroutine is stopped in a system call, Go starts a thread to run the next one. In a burst
 * of dials that one stops too, and so on until a limit kills the program. So the filter also stops
 * the call by which Go, or glibc for it, starts a thread, and it waits while others queue for us.
 */
#pragma once

#include "cli/supervise/request.h"

/* For every other request. */
void crowding_note(const struct request *request);

void crowding_serve_new_thread(const struct request *request);
