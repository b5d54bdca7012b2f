/* Opens a file for writing without being led elsewhere by another user of its directories. */
#pragma once

#include <sys/types.h>

/*
 * Like kernel_open. Fails with ELOOP at a symbolic link that another user
 * could have planted, in any component, and with EMLINK at such a hard link.
 */
int safe_open(const char *path, int flags, mode_t mode);
