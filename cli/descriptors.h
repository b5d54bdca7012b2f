#pragma once

/* For a process that stays behind: a pipe of the caller's that it kept open would never end. */
void close_inherited_descriptors(void);
