/* Makes a send fail the way a real one does. */
#pragma once

#include "policy/fault.h"
#include "shim/send.h"

bool send_can_fail_with(const struct outgoing *outgoing, bool is_stream, int failure);

/* Returns and sets errno as the send would. */
ssize_t send_with_fault(const struct outgoing *outgoing, bool is_stream, const struct fault *fault);
