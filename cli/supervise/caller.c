#include "cli/supervise/caller.h"

#include "cli/common/executable.h"
#include "cli/common/procfs.h"
#include "shim/core/log.h"
#include "shim/core/process.h"
#include "shim/os/clock.h"
#include "shim/os/socket.h"

#include <elf.h>
#include <errno.h>
#include <linux/kcmp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* For older headers. Since Linux 5.1, new calls are numbered alike on every machine. */
#ifndef SYS_pidfd_getfd
#define SYS_pidfd_getfd (SYS_pidfd_open + 4)
#endif

enum {
    REMEMBERED_THREADS = 1024,
    REMEMBERED_PROCESSES = 128,
    KEPT_PIDFDS = 8,
    RESERVED_DESCRIPTORS = KEPT_PIDFDS + 4,
    STAT_FIELDS_FROM_NAME_TO_CODE = 24
};

/* Three caches, each with one place for a number. What they hold is checked as it is used. */
static struct {
    pid_t thread;
    pid_t pid;
} threads[REMEMBERED_THREADS];

static struct handle {
    pid_t pid; /* 0 if unused */
    int pidfd;
} handles[KEPT_PIDFDS];

static struct image {
    struct caller caller;
    uint64_t random_address; /* exec leaves 16 random bytes, which tell one image from the next */
    char random[16];
} images[REMEMBERED_PROCESSES];

bool caller_can_spare(int fd)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
           (rlim_t)fd + RESERVED_DESCRIPTORS < limit.rlim_cur;
}

void caller_note_out_of_descriptors(void)
{
    static int64_t next_warning;
    struct rlimit limit;
    if (stopwatch_start() < next_warning || getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return;
    next_warning = stopwatch_start() + MINUTE;
    bool is_ours = lock_enter();
    log_process(LOG_LEVEL_WARN, "out_of_descriptors",
                "the supervisor is out of descriptors (the limit is %ju), so some calls pass "
                "unretried and uncounted; raise it with `ulimit -Hn`",
                (uintmax_t)limit.rlim_cur);
    if (is_ours)
        lock_leave();
}

static pid_t process_of(pid_t thread, bool afresh)
{
    size_t place = (size_t)thread % REMEMBERED_THREADS;
    if (afresh || threads[place].thread != thread) {
        char *line = proc_find(thread, "status", '\n', "Tgid:*");
        threads[place].thread = thread;
        threads[place].pid = line ? (pid_t)strtol(line + strlen("Tgid:"), NULL, 10) : 0;
        free(line);
    }
    return threads[place].pid;
}

static struct handle *open_handle(pid_t pid)
{
    struct handle *handle = &handles[pid % KEPT_PIDFDS];
    if (handle->pid != 0)
        close(handle->pidfd);
    handle->pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    handle->pid = handle->pidfd >= 0 ? pid : 0;
    return handle->pid ? handle : NULL;
}

static int borrow_from_process(pid_t pid, int fd)
{
    if (pid <= 0)
        return -1;
    const struct handle *handle = &handles[pid % KEPT_PIDFDS];
    int ours = handle->pid == pid ? (int)syscall(SYS_pidfd_getfd, handle->pidfd, fd, 0) : -1;
    if (ours < 0 && (handle->pid != pid || errno == ESRCH) && open_handle(pid))
        ours = (int)syscall(SYS_pidfd_getfd, handle->pidfd, fd, 0);
    return ours;
}

static bool is_same_file(pid_t thread, int theirs, int ours)
{
    return syscall(SYS_kcmp, thread, getpid(), KCMP_FILE, (long)theirs, (long)ours) == 0;
}

/* A thread may have descriptors of its own, or its number may have passed to another process. */
static int borrow_from_thread(pid_t thread, pid_t pid, int fd)
{
    int ours = borrow_from_process(pid, fd);
    if (ours < 0 || thread == pid || is_same_file(thread, fd, ours))
        return ours;
    close(ours);
    return -1;
}

int caller_borrow(pid_t thread, int fd)
{
    if (thread <= 0)
        return -1;
    int ours = borrow_from_thread(thread, process_of(thread, false), fd);
    if (ours < 0)
        ours = borrow_from_thread(thread, process_of(thread, true), fd);
    if (ours < 0 && (errno == EMFILE || errno == ENFILE))
        caller_note_out_of_descriptors();
    return ours;
}

int caller_borrow_again(const struct callers_socket *socket)
{
    int ours = borrow_from_process(socket->pid, socket->fd);
    if (ours < 0 || socket_identity(ours) == socket->identity)
        return ours;
    close(ours);
    return -1;
}

static size_t copy(long system_call, pid_t thread, uint64_t address, void *buffer, size_t size)
{
    struct iovec ours = {buffer, size};
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    struct iovec theirs = {(void *)(uintptr_t)address, size};
    return (size_t)larger(syscall(system_call, thread, &ours, 1L, &theirs, 1L, 0L), 0);
}

size_t caller_read(pid_t thread, uint64_t address, void *buffer, size_t size)
{
    return copy(SYS_process_vm_readv, thread, address, buffer, size);
}

size_t caller_write(pid_t thread, uint64_t address, void *buffer, size_t size)
{
    return copy(SYS_process_vm_writev, thread, address, buffer, size);
}

static void read_code_range(struct caller *caller)
{
    char *status = proc_find(caller->pid, "stat", '\0', "*");
    char *field = status ? strrchr(status, ')') : NULL;
    for (int i = 0; field && i < STAT_FIELDS_FROM_NAME_TO_CODE; i++)
        field = strchr(field + 1, ' ');
    if (field) {
        caller->code_start = strtoull(field, &field, 10);
        caller->code_end = strtoull(field, NULL, 10);
    }
    free(status);
}

static void read_caller(pid_t pid, struct caller *caller)
{
    char path[PATH_MAX];
    *caller = (struct caller){.pid = pid};
    path[caller_read(pid, proc_auxiliary(pid, AT_EXECFN), path, sizeof path - 1)] = '\0';
    program_name_from_path(caller->program.invoked, path);
    proc_executable(pid, path);
    program_name_from_path(caller->program.executable, path);

    struct executable executable;
    caller->is_go = executable_read(proc_path(pid, "exe").string, &executable) && executable.is_go;
    char *library = proc_find(pid, "maps", '\n', "*/libretryshim*");
    caller->has_library = library != NULL;
    free(library);
    read_code_range(caller);
}

const struct caller *caller_of(pid_t thread)
{
    pid_t pid = process_of(thread, false);
    struct image *image = &images[pid % REMEMBERED_PROCESSES];
    char random[sizeof image->random];
    if (image->caller.pid == pid &&
        caller_read(pid, image->random_address, random, sizeof random) == sizeof random &&
        memcmp(random, image->random, sizeof random) == 0)
        return &image->caller;
    image->random_address = proc_auxiliary(pid, AT_RANDOM);
    caller_read(pid, image->random_address, image->random, sizeof image->random);
    read_caller(pid, &image->caller);
    return &image->caller;
}

bool caller_is_in_go(const struct caller *caller, uint64_t instruction)
{
    return caller->is_go && instruction >= caller->code_start && instruction < caller->code_end;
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
    static char byte; /* our addresses are still good in its memory */
    if (!proc_is_ours())
        return "a /proc of this PID namespace";
    if (!open_handle(child))
        return "pidfd_open";
    int ours = borrow_from_process(child, fd);
    if (ours < 0)
        return "pidfd_getfd";
    bool can_compare = is_same_file(child, fd, ours);
    close(ours);
    if (!can_compare)
        return "kcmp";
    if (caller_read(child, (uintptr_t)&byte, &byte, 1) != 1)
        return "process_vm_readv";
    return caller_write(child, (uintptr_t)&byte, &byte, 1) == 1 ? NULL : "process_vm_writev";
}
