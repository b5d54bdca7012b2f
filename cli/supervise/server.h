/* Serves every stopped call of every thread and descendant, and runs the loop's tasks between. */
#pragma once

void server_run_until_readable(int fd);

/* Counts the calls whose callers have stopped waiting. */
void server_drop_departed(void);
