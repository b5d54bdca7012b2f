/* What the log says about a call. */
#pragma once

#include "shim/core/call_record.h"
#include "shim/retryshim.h"

void call_log_fault(const struct call *call, const struct fault *fault, int64_t now_ns);
void call_log_retry(struct call *call, int64_t now_ns);

/* Warns, once, before a wait that takes the call past its first second. */
void call_log_long_wait(struct call *call, int64_t now_ns);

void call_log_end(const struct call *call, const struct program *program,
                  enum retryshim_outcome outcome, int64_t now_ns);
