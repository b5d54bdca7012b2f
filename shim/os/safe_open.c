#include "shim/os/safe_open.h"

#include "shim/os/kernel.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The host's thread may have a tiny stack. */
enum {
    LONGEST_TARGET = 255,
    MOST_NESTED_LINKS = 6
};

/* In a user namespace, what is root's shows under another number, and so does "/". */
static bool is_trusted(uint32_t owner)
{
    struct file_status root;
    return owner == 0 || owner == geteuid() ||
           (kernel_status_of_path("/", &root) && owner == root.owner);
}

/* Anyone can move a link of ours into a directory that is open to all, unless it is sticky. */
static bool may_follow(int directory, const struct file_status *link)
{
    struct file_status parent;
    return is_trusted(link->owner) && kernel_status_of_fd(directory, &parent) &&
           (parent.mode & (S_IWOTH | S_ISVTX)) != S_IWOTH;
}

static bool is_planted_hard_link(int directory, int fd)
{
    struct file_status file, parent;
    return kernel_status_of_fd(fd, &file) && file.type == S_IFREG && file.links > 1 &&
           kernel_status_of_fd(directory, &parent) &&
           (!is_trusted(parent.owner) || (parent.mode & (S_IWGRP | S_IWOTH)));
}

static int fail(int fd, int error)
{
    if (fd >= 0)
        kernel_close(fd);
    errno = error;
    return -1;
}

struct request {
    int flags;
    mode_t mode;
    int links_left;
};

/* NOLINTBEGIN(misc-no-recursion): links_left bounds it. */
static int walk(int start, const char *path, struct request request);

/* The link is held open, so that the one whose owner is checked is the one that is read. */
static int open_in(int directory, const char *name, struct request request)
{
    int fd = kernel_open_at(directory, name, request.flags | O_NOFOLLOW, request.mode);
    if (fd >= 0)
        return !(request.flags & O_PATH) && is_planted_hard_link(directory, fd) ? fail(fd, EMLINK)
                                                                                : fd;
    int error = errno;
    struct file_status link, proc;
    fd = kernel_open_at(directory, name, O_PATH | O_NOFOLLOW, 0);
    if (fd < 0 || !kernel_status_of_fd(fd, &link) || link.type != S_IFLNK)
        return fail(fd, error);
    char target[LONGEST_TARGET + 1] = "";
    ssize_t length = readlinkat(fd, "", target, sizeof target);
    kernel_close(fd);
    /* The links of /proc are the kernel's, whoever seems to own them, and only it can follow them.
     */
    if (kernel_status_of_path("/proc/self", &proc) && link.device == proc.device)
        return kernel_open_at(directory, name, request.flags, request.mode);
    if ((request.flags & O_NOFOLLOW) || !may_follow(directory, &link) || request.links_left-- == 0)
        return fail(-1, ELOOP);
    return length > 0 && length <= LONGEST_TARGET ? walk(directory, target, request)
                                                  : fail(-1, ENAMETOOLONG);
}

static int walk(int start, const char *path, struct request request)
{
    const struct request folder = {O_PATH | O_DIRECTORY, 0, request.links_left};
    int fd = kernel_open_at(start, *path == '/' ? "/" : ".", folder.flags, 0);
    for (bool is_first = true, is_last = false; fd >= 0 && !is_last; is_first = false) {
        char name[NAME_MAX + 2];
        /* The first name keeps its slash, since qemu-user gives "/" itself another meaning. */
        size_t slash = is_first && *path == '/';
        path += strspn(path, "/") - slash;
        struct span component = {path, slash + strcspn(path + slash, "/")};
        path += component.length;
        is_last = *path == '\0';
        if (!span_copy(component.length > 0 ? component : span_of("."), name, sizeof name))
            return fail(fd, ENAMETOOLONG);
        int directory = fd;
        fd = open_in(directory, name, is_last ? request : folder);
        int error = errno;
        kernel_close(directory);
        errno = error;
    }
    return fd;
}
/* NOLINTEND(misc-no-recursion) */

int safe_open(const char *path, int flags, mode_t mode)
{
    return walk(AT_FDCWD, path, (struct request){flags, mode, MOST_NESTED_LINKS});
}
