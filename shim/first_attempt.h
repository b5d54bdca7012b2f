/*
 * A non-blocking connect that is under way and has not failed. That is still the healthy path, so
 * seeing it through takes no lock and no system call. If it fails, pending.c takes it over.
 */
#pragma once

#include "shim/descriptor.h"

void first_attempt_begin(int fd, const struct connect_request *request,
                         const struct destination *destination);

/* These two return false if the descriptor was not on its first attempt. */
bool first_attempt_succeeded(struct descriptor *descriptor);
bool first_attempt_abandoned(struct descriptor *descriptor);

/* Makes it WATCH_PENDING, and leaves the counting to its dial. */
bool first_attempt_hand_over(struct descriptor *descriptor);
