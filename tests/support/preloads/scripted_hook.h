/* A hook that does whatever the scenario has put here. */
#pragma once

#include "shim/retryshim.h"

struct scripted_hook {
    enum retryshim_verdict (*judge)(const struct retryshim_event *, enum retryshim_verdict);
    void (*done)(const struct retryshim_event *, enum retryshim_outcome);
};
