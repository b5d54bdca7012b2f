/*
 * Reads the symbol tables of the loaded libraries. dlsym locks, allocates and wipes the host's
 * dlerror; in older glibc it also needs libdl, and picks a symbol's oldest version.
 */
#pragma once

/* The function that this name would mean without our library, or NULL. Async-signal-safe. */
void *loader_find_next(const char *name);

/*
 * Points libc's own entries for these names at our functions, for whatever is bound from now on.
 * loader_find_next is then of no more use for them. The list ends with an empty name.
 */
void loader_redirect_libc(const char *names);
