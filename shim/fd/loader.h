/*
 * Reads the symbol tables of the loaded libraries. dlsym would do, but it locks, allocates and
 * wipes the host's dlerror, needs libdl before glibc 2.34, and picks the oldest version before 2.36.
 */
#pragma once

/* The function that this name would mean without our library, or NULL. Async-signal-safe. */
void *loader_find_next(const char *name);

/*
 * Points libc's own entries for these names at our functions, for whatever is bound from now on.
 * loader_find_next is then of no more use for them. The list ends with an empty name.
 */
void loader_redirect_libc(const char *names);
