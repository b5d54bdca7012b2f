/* Where the library is, and how it gets into LD_PRELOAD. */
#pragma once

#include "policy/base/text.h"

#define LIBRARY_NAME "libretryshim.so"

/*
 * Looks beside the command, as in the build tree, and then where `make install` put it. Never in
 * the current directory. The result is allocated; NULL comes with a message.
 */
char *library_find(void);

/* Appends it to LD_PRELOAD, in place of any other copy. Exits if it cannot be found or named. */
void library_preload(void);

/* Takes the next entry off a value of LD_PRELOAD. */
bool preload_next(struct span *rest, struct span *entry);
bool preload_is_ours(struct span entry);
