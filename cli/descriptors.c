#include "cli/descriptors.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* All of our own are close-on-exec, and none that came through exec can be. */
void close_inherited_descriptors(void)
{
    DIR *listing = opendir("/proc/self/fd");
    if (!listing)
        return;
    for (struct dirent *entry; (entry = readdir(listing));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (entry->d_name[0] != '.' && fcntl(fd, F_GETFD) == 0)
            close(fd);
    }
    closedir(listing);
}
