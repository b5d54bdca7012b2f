#include "cli/supervise/caller.h"

#include "cli/common/procfs.h"
#include "policy/base/number.h"
#include "shim/core/process.h"

#include <elf.h>
#include <errno.h>
#include <linux/kcmp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    REMEMBERED_THREADS = 128
};

/* A pidfd names a whole process, and finding a thread's process is slow. */
static struct handle {
    pid_t thread; /* 0 if unused */
    pid_t process;
    int pidfd;
} handles[REMEMBERED_THREADS];

static pid_t process_of(pid_t thread)
{
    char *line = proc_find(thread, "status", '\n', "Tgid:*");
    pid_t pid = line ? (pid_t)strtol(line + strlen("Tgid:"), NULL, 10) : 0;
    free(line);
    return pid;
}

static bool open_handle(struct handle *handle, pid_t thread)
{
    if (handle->thread != 0)
        close(handle->pidfd);
    handle->process = process_of(thread);
    handle->pidfd = (int)syscall(SYS_pidfd_open, handle->process, 0);
    handle->thread = handle->pidfd >= 0 ? thread : 0;
    return handle->pidfd >= 0;
}

static bool is_same_file(pid_t thread, int theirs, int ours)
{
    return syscall(SYS_kcmp, thread, getpid(), KCMP_FILE, (long)theirs, (long)ours) == 0;
}

/* A thread may have descriptors of its own, or its number may have passed to another process. */
static int borrow_through(const struct handle *handle, int fd)
{
    int ours = (int)syscall(SYS_pidfd_getfd, handle->pidfd, fd, 0);
    if (ours < 0 || handle->thread == handle->process || is_same_file(handle->thread, fd, ours))
        return ours;
    close(ours);
    return -1;
}

int caller_borrow(pid_t thread, int fd)
{
    if (thread <= 0)
        return -1;
    struct handle *handle = &handles[thread % REMEMBERED_THREADS];
    int ours = handle->thread == thread ? borrow_through(handle, fd) : -1;
    return ours < 0 && open_handle(handle, thread) ? borrow_through(handle, fd) : ours;
}

size_t caller_read(pid_t thread, uint64_t address, void *buffer, size_t size)
{
    struct iovec ours = {buffer, size};
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    struct iovec theirs = {(void *)(uintptr_t)address, size};
    return (size_t)larger(process_vm_readv(thread, &ours, 1, &theirs, 1, 0), 0);
}

void caller_read_names(pid_t thread, struct program *program)
{
    char path[PATH_MAX];
    path[caller_read(thread, proc_auxiliary(thread, AT_EXECFN), path, sizeof path - 1)] = '\0';
    program_name_from_path(program->invoked, path);
    proc_executable(thread, path);
    program_name_from_path(program->executable, path);
}

static bool proc_is_ours(void)
{
    char self[16] = "";
    bool is_read = readlink("/proc/self", self, sizeof self - 1) > 0;
    errno = ENOENT;
    return is_read && strtol(self, NULL, 10) == getpid();
}

const char *caller_find_missing_means(pid_t child, int fd)
{
    char byte;
    if (!proc_is_ours())
        return "a /proc of this PID namespace";
    if (!open_handle(&handles[child % REMEMBERED_THREADS], child))
        return "pidfd_open";
    int ours = caller_borrow(child, fd);
    if (ours < 0)
        return "pidfd_getfd";
    bool can_compare = is_same_file(child, fd, ours);
    close(ours);
    if (!can_compare)
        return "kcmp";
    /* Our addresses are still good in its memory. */
    return caller_read(child, (uintptr_t)handles, &byte, 1) == 1 ? NULL : "process_vm_readv";
}
