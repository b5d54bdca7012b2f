#include "shim/os/kernel.h"

#include "policy/base/number.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

struct kernel_timespec kernel_timespec_from(int64_t duration_ns)
{
    duration_ns = smaller(larger(duration_ns, 0), INT32_MAX * SECOND);
    return (struct kernel_timespec){(long)(duration_ns / SECOND), (long)(duration_ns % SECOND)};
}

int kernel_open_at(int directory, const char *path, int flags, mode_t mode)
{
    flags |= O_CLOEXEC | O_NOCTTY | O_NONBLOCK | O_LARGEFILE;
    return (int)syscall(SYS_openat, directory, path, flags, mode);
}

int kernel_open(const char *path, int flags, mode_t mode)
{
    return kernel_open_at(AT_FDCWD, path, flags, mode);
}

void kernel_close(int fd)
{
    syscall(SYS_close, fd);
}

ssize_t kernel_read(int fd, void *buffer, size_t size)
{
    return syscall(SYS_read, fd, buffer, size);
}

ssize_t kernel_write(int fd, const void *buffer, size_t size)
{
    return syscall(SYS_write, fd, buffer, size);
}

int kernel_fcntl(int fd, int command, long argument)
{
    return (int)syscall(SYS_fcntl, fd, command, argument);
}

#ifndef SYS_newfstatat
#define SYS_newfstatat SYS_fstatat64
#endif

/* glibc has had a function called fstatat only since 2.33; its stat64 is the kernel's own. */
static bool status_at(int fd, const char *path, int flags, struct file_status *status)
{
#ifdef __GLIBC__
    struct stat64 raw = {0};
    bool found = syscall(SYS_newfstatat, fd, path, &raw, flags) == 0;
#else
    struct stat raw = {0};
    bool found = fstatat(fd, path, &raw, flags) == 0;
#endif
    *status = (struct file_status){
        .device = raw.st_dev,
        .inode = raw.st_ino,
        .size = (uint64_t)raw.st_size,
        .changed_ns = (uint64_t)raw.st_ctim.tv_sec * SECOND + (uint64_t)raw.st_ctim.tv_nsec,
        .type = raw.st_mode & S_IFMT,
        .mode = raw.st_mode & ~(mode_t)S_IFMT,
        .owner = raw.st_uid,
        .links = raw.st_nlink,
    };
    return found;
}

bool kernel_status_of_fd(int fd, struct file_status *status)
{
    return status_at(fd, "", AT_EMPTY_PATH, status);
}

bool kernel_status_of_path(const char *path, struct file_status *status)
{
    return status_at(AT_FDCWD, path, 0, status);
}

int kernel_poll(int fd, short events, int64_t timeout_ns)
{
    struct pollfd entry = {.fd = fd, .events = events};
    struct kernel_timespec timeout = kernel_timespec_from(timeout_ns);
    return syscall(SYS_ppoll, &entry, 1UL, &timeout, NULL, 0UL) > 0 ? entry.revents : 0;
}

void kernel_sleep(int64_t duration_ns)
{
    kernel_poll(-1, 0, duration_ns);
}

int kernel_socket(int family, int type, int protocol)
{
    return (int)syscall(SYS_socket, family, type, protocol);
}

int kernel_connect(int fd, const struct sockaddr *address, socklen_t length)
{
    return syscall(SYS_connect, fd, address, length, 0L, 0L, KERNEL_SUPERVISOR_PASS) == 0 ? 0
                                                                                          : errno;
}

int kernel_bind(int fd, const struct sockaddr *address, socklen_t length)
{
    return syscall(SYS_bind, fd, address, length) == 0 ? 0 : errno;
}

void kernel_shutdown(int fd)
{
    syscall(SYS_shutdown, fd, SHUT_RDWR);
}

ssize_t kernel_sendto(int fd, const void *buffer, size_t size, const void *address,
                      socklen_t length)
{
    return syscall(SYS_sendto, fd, buffer, size, MSG_DONTWAIT | MSG_NOSIGNAL, address,
                   (long)length);
}

bool kernel_discard_queued_error(int fd)
{
    return syscall(SYS_recvfrom, fd, NULL, 0UL, MSG_ERRQUEUE | MSG_DONTWAIT, NULL, NULL) >= 0;
}

bool kernel_getsockopt(int fd, int level, int name, void *value, socklen_t size)
{
    return syscall(SYS_getsockopt, fd, level, name, value, &size, KERNEL_SUPERVISOR_PASS) == 0;
}

int kernel_option(int fd, int level, int name)
{
    int value = 0;
    kernel_getsockopt(fd, level, name, &value, sizeof value);
    return value;
}

bool kernel_set_option(int fd, int level, int name, int value)
{
    return syscall(SYS_setsockopt, fd, level, name, &value, sizeof value) == 0;
}

void *kernel_allocate(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

void kernel_free(void *memory, size_t size)
{
    if (memory)
        munmap(memory, size);
}

bool proc_file_each_line(const char *path, void (*take)(void *context, struct span line),
                         void *context)
{
    int fd = kernel_open(path, O_RDONLY, 0);
    if (fd < 0)
        return false;
    char buffer[512];
    size_t kept = 0;
    for (ssize_t count; (count = kernel_read(fd, buffer + kept, sizeof buffer - kept)) > 0;) {
        struct span rest = {buffer, kept + (size_t)count};
        for (struct span line; span_has(rest, '\n') && span_next(&rest, '\n', &line);)
            take(context, line);
        kept = rest.length % sizeof buffer;
        memmove(buffer, rest.start, kept);
    }
    kernel_close(fd);
    return true;
}

bool proc_file_take_field(struct span *line, const char *label, unsigned base, uint64_t *number)
{
    static const char digits[] = "0123456789abcdef";
    if (!span_take_prefix(line, label))
        return false;
    *line = span_trim(*line);
    *number = 0;
    for (const char *digit; line->length > 0 && (digit = memchr(digits, line->start[0], base));
         *line = span_from(*line, 1))
        *number = *number * base + (uint64_t)(digit - digits);
    *line = span_trim(*line);
    return true;
}
