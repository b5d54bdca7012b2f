/* The one event loop, which serves every stopped call of every thread and descendant. */
#pragma once

void server_run_until_readable(int fd);

/* Counts as abandoned the calls whose callers have stopped waiting. */
void server_drop_departed(void);
