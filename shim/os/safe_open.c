#include "shim/os/safe_open.h"

#include "shim/os/kernel.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* In a user namespace, what is root's shows under another number, and so does "/". */
static bool is_trusted(uint32_t owner)
{
    struct file_status root;
    return owner == 0 || owner == geteuid() ||
           (kernel_status_of_path("/", &root) && owner == root.owner);
}

/* Whether nobody else can write in the directory, unless it has one of the `excusing` bits. */
static bool is_ours(int directory, uint32_t excusing)
{
    struct file_status status;
    return kernel_status_of_fd(directory, &status) && is_trusted(status.owner) &&
           (!(status.mode & (S_IWGRP | S_IWOTH)) || (status.mode & excusing));
}

/* In a sticky directory others can add links, but cannot put one in the place of ours. */
static int open_in(int directory, const char *name, int flags, mode_t mode)
{
    int fd = kernel_open_at(directory, name, flags | O_NOFOLLOW, mode);
    if (fd >= 0 || (errno != ELOOP && errno != ENOTDIR) || (flags & O_NOFOLLOW))
        return fd;
    int error = errno;
    struct file_status link;
    bool is_link = kernel_status_of_entry(directory, name, &link) && link.type == S_IFLNK;
    if (is_link && is_trusted(link.owner) && is_ours(directory, S_ISVTX))
        return kernel_open_at(directory, name, flags, mode);
    errno = is_link ? ELOOP : error;
    return -1;
}

static bool is_planted_hard_link(int directory, int fd)
{
    struct file_status file;
    return kernel_status_of_fd(fd, &file) && file.type == S_IFREG && file.links > 1 &&
           !is_ours(directory, 0);
}

int safe_open(const char *path, int flags, mode_t mode)
{
    /* The links there are the kernel's, whoever seems to own them. */
    if (strncmp(path, "/proc/", strlen("/proc/")) == 0)
        return kernel_open(path, flags, mode);
    int fd = kernel_open("/", O_PATH | O_DIRECTORY, 0);
    while (fd >= 0 && *(path += strspn(path, "/"))) {
        char name[NAME_MAX + 1];
        struct span component = {path, strcspn(path, "/")};
        path += component.length;
        int directory = fd;
        bool fits = span_copy(component, name, sizeof name);
        fd = fits ? open_in(directory, name, *path ? O_PATH | O_DIRECTORY : flags, mode) : -1;
        int error = fits ? errno : ENAMETOOLONG;
        if (fd >= 0 && !*path && is_planted_hard_link(directory, fd)) {
            kernel_close(fd);
            fd = -1;
            error = EMLINK;
        }
        kernel_close(directory);
        errno = error;
        if (!*path)
            return fd;
    }
    if (fd >= 0) {
        kernel_close(fd);
        errno = EISDIR;
    }
    return -1;
}
