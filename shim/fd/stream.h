/*
 * Faults on sends and receives. Every one of them comes down to three things that can happen to a
 * call: it is held until some time, it is limited to some bytes, or it fails. A call that is held
 * sleeps if it blocks, and otherwise gives EAGAIN while the waits mask its descriptor.
 */
#pragma once

#include "shim/fd/blocking.h"
#include "shim/fd/link.h"
#include "shim/fd/transfer.h"

/* Makes the call under whatever rules cover its socket. `strike` is NULL for a receive. */
ssize_t stream_transfer(const struct transfer *transfer, struct strike *strike);

/* Which of a wait's events for this descriptor the program must not see yet, by its mask or by a
 * fault, which may mask it. */
uint32_t stream_withheld_events(int fd, uint32_t events);
