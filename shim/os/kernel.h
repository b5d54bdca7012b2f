/*
 * The system calls that the runtime makes for itself. They go straight to the kernel, so that they
 * neither re-enter the wrappers nor show up in another preloaded library. They set errno.
 */
#pragma once

#include "policy/base/text.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/types.h>

struct file_status {
    uint64_t device;
    uint64_t inode;
    uint64_t size;
    uint64_t changed_ns;
    uint64_t type; /* S_IFREG and the like */
    uint32_t mode; /* without the type */
    uint32_t owner;
    uint64_t links;
};

/* The timespec of the original system calls, whatever size libc gives time_t. */
struct kernel_timespec {
    long seconds;
    long nanoseconds;
};

struct kernel_timespec kernel_timespec_from(int64_t duration_ns);

/* Never blocks on a FIFO, takes a terminal or leaks through exec. */
int kernel_open(const char *path, int flags, mode_t mode);
int kernel_open_at(int directory, const char *path, int flags, mode_t mode);
void kernel_close(int fd);
ssize_t kernel_read(int fd, void *buffer, size_t size);
ssize_t kernel_write(int fd, const void *buffer, size_t size);
int kernel_fcntl(int fd, int command, long argument);
bool kernel_status_of_fd(int fd, struct file_status *status);
bool kernel_status_of_path(const char *path, struct file_status *status);

/* The events of one descriptor, or 0. */
int kernel_poll(int fd, short events, int64_t timeout_ns);
void kernel_sleep(int64_t duration_ns);

/* As the unused sixth argument of connect or getsockopt, this passes the filter of --supervise. */
#define KERNEL_SUPERVISOR_PASS 0x72736869L

int kernel_socket(int family, int type, int protocol);

/* These two return 0 or the error. */
int kernel_connect(int fd, const struct sockaddr *address, socklen_t length);
int kernel_bind(int fd, const struct sockaddr *address, socklen_t length);

void kernel_shutdown(int fd);
ssize_t kernel_sendto(int fd, const void *buffer, size_t size, const void *address,
                      socklen_t length);

/* False if there was none. */
bool kernel_discard_queued_error(int fd);

bool kernel_getsockopt(int fd, int level, int name, void *value, socklen_t size);

/* An int option, or 0 if the socket has none such. */
int kernel_option(int fd, int level, int name);
bool kernel_set_option(int fd, int level, int name, int value);

/* Zeroed memory that owes nothing to the host's allocator. NULL if there is none. */
void *kernel_allocate(size_t size);
void kernel_free(void *memory, size_t size);

/* Reads the small text files of /proc without stdio, which allocates. */

/* False if the file cannot be opened. A line of over 500 bytes arrives in pieces. */
bool proc_file_each_line(const char *path, void (*take)(void *context, struct span line),
                         void *context);

/* Takes "LABEL NUMBER" off the start of `line`. */
bool proc_file_take_field(struct span *line, const char *label, unsigned base, uint64_t *number);
