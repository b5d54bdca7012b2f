/* The settings of this process, read once at start-up. */
#pragma once

#include "policy/config/in_force.h"

/*
 * `environment` never changes after settings_load, and needs no lock; `rules` does. The options'
 * paths are terminated and absolute; `log` may also be "syslog", or empty for stderr. The text of
 * `rules`, `chaos` and `hooks` is the host's, and good only during start-up.
 */
extern struct settings settings;

/*
 * Copies all that it keeps, so the host may later change its environment or its directory. Faults
 * in rules and paths go to `complaints`.
 */
void settings_load(char *const *environment, const struct remarks *remarks,
                   struct line_sink complaints);

/* Whether any variable starts with RETRY_ or RETRYSHIM_. */
bool settings_are_given(char *const *environment);

/* For messages: "RETRY_LOG" for "log", or however else this user spells it. Needs the lock. */
const char *settings_variable(const char *option);
