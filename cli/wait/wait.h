/* Waiting for servers, on behalf of `run`. */
#pragma once

/*
 * Returns once all are ready, and exits otherwise. `destinations` has one on each line, and the
 * rules for `command` apply. The settings must have been loaded.
 */
void wait_before(const char *command, const char *destinations);
