/*
 * Under `retryshim run --supervise` a program that has the library uses the library. Its calls
 * carry a mark that the filter lets through, so the supervisor gets only those that bypass us.
 */
#pragma once

#include <stdbool.h>

/*
 * Makes the real connect and getsockopt carry the mark. False if that would skip another preloaded
 * library's connect, such as a proxy's; connects must then be left to the supervisor.
 */
bool supervised_mark_calls(void);
