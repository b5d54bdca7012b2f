/* Dials every address of every goal until each goal has one that is ready. */
#pragma once

#include "cli/wait/goal.h"

/* False once a deadline has passed. It takes over the settings, so the process must then exit. */
bool watch_goals(const struct goal *goals, size_t count);
