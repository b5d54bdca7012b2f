#include "shim/core/output.h"

#include "policy/base/hash.h"
#include "shim/core/deferred.h"
#include "shim/core/settings.h"
#include "shim/os/clock.h"
#include "shim/os/safe_open.h"
#include "shim/os/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <syslog.h>
#include <unistd.h>

#define FULL_PIPE_PATIENCE_NS (250 * MILLISECOND)
#define LOCK_RETRY_NS (200 * MICROSECOND)

enum {
    SYSLOG_LINE_SIZE = 2048
};

static _Atomic uint64_t adopted_stderr;

/* 0 if descriptor 2 is closed. */
static uint64_t identify_stderr(struct file_status *status)
{
    return kernel_status_of_fd(STDERR_FILENO, status)
               ? hash_mix(hash_mix(status->type, status->device), status->inode) | 1
               : 0;
}

void output_adopt_stderr(void)
{
    adopted_stderr = identify_stderr(&(struct file_status){0});
}

bool output_has_stderr(void)
{
    return adopted_stderr != 0 && identify_stderr(&(struct file_status){0}) == adopted_stderr;
}

/* Under inetd, descriptor 2 is the client's connection. */
static bool may_write_to_stderr(void)
{
    struct file_status status;
    return adopted_stderr != 0 && identify_stderr(&status) == adopted_stderr &&
           (status.type != S_IFSOCK ||
            kernel_option(STDERR_FILENO, SOL_SOCKET, SO_DOMAIN) == AF_UNIX);
}

bool output_goes_to_stderr(void)
{
    return settings.environment.options.log.length == 0;
}

bool output_goes_to_syslog(void)
{
    return span_is(settings.environment.options.log, "syslog");
}

bool output_write_all(int fd, const void *data, size_t size)
{
    sigset_t pending;
    signals_note_pending(&pending);
    for (const char *rest = data; size > 0;) {
        ssize_t written = kernel_write(fd, rest, size);
        if (written <= 0) {
            signals_discard_new(&pending);
            return false;
        }
        rest += written;
        size -= (size_t)written;
    }
    return true;
}

int output_open_to_append(const char *path)
{
    return safe_open(path, O_WRONLY | O_APPEND | O_CREAT, 0644);
}

const char *output_problem(int error)
{
    return error == ELOOP || error == EMLINK ? "a link that another user could have planted"
                                             : error_name(error);
}

/* A reader that has stopped costs one wait, not one for every line. */
static bool await_room(int fd)
{
    static _Atomic bool is_clogged;
    bool has_room = kernel_poll(fd, POLLOUT, is_clogged ? 0 : FULL_PIPE_PATIENCE_NS) & POLLOUT;
    is_clogged = !has_room;
    return has_room;
}

/* Takes the first line, with its end, off text that ends with one. */
static struct span take_line(struct span *lines)
{
    const char *end = memchr(lines->start, '\n', lines->length);
    struct span line = {lines->start, end ? (size_t)(end - lines->start) + 1 : lines->length};
    *lines = span_from(*lines, line.length);
    return line;
}

/* Another thread may give descriptor 2 to a file while we wait. */
static void write_to_stderr(void *data, size_t size)
{
    for (struct span lines = {data, size}; lines.length > 0 && may_write_to_stderr();) {
        struct span line = take_line(&lines);
        if (await_room(STDERR_FILENO) && output_has_stderr())
            output_write_all(STDERR_FILENO, line.start, line.length);
    }
}

/* syslog() would keep a descriptor, and share the host's ident and mask. */
static void write_to_syslog(void *data, size_t size)
{
    static const struct sockaddr_un address = {AF_UNIX, "/dev/log"};
    int fd = kernel_socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return;
    for (struct span lines = {data, size}; lines.length > 0;) {
        struct span line = take_line(&lines);
        kernel_sendto(fd, line.start, line.length - 1, &address, sizeof address);
    }
    kernel_close(fd);
}

static void complain_of_log_file(int error)
{
    static _Atomic bool has_complained;
    if (atomic_exchange(&has_complained, true))
        return;
    char buffer[256];
    struct text text = text_in(buffer, sizeof buffer);
    text_add(&text, "retryshim: ");
    environment_format_variable(&text, &settings.environment, option_named("log"), NULL);
    text_add(&text, ": cannot append to ");
    text_add_excerpt(&text, settings.environment.options.log);
    text_printf(&text, " (%s); using stderr\n", output_problem(error));
    write_to_stderr(buffer, text.length);
}

static void write_to_file(void *data, size_t size)
{
    int fd = output_open_to_append(settings.environment.options.log.start);
    if (fd < 0) {
        complain_of_log_file(errno);
        write_to_stderr(data, size);
        return;
    }
    for (struct span lines = {data, size}; lines.length > 0;) {
        struct span line = take_line(&lines);
        if (await_room(fd))
            output_write_all(fd, line.start, line.length);
    }
    kernel_close(fd);
}

void output_line(const char *line, size_t length, bool is_warning)
{
    static char buffer[SYSLOG_LINE_SIZE];
    if (!output_goes_to_syslog()) {
        defer(output_goes_to_stderr() ? write_to_stderr : write_to_file, (char *)line, length);
        return;
    }
    struct text text = text_in(buffer, sizeof buffer - 1);
    const char *tag = strncmp(line, "retryshim[", strlen("retryshim[")) ? "retryshim: " : "";
    text_printf(&text, "<%d>%s%.*s", LOG_USER | (is_warning ? LOG_WARNING : LOG_INFO), tag,
                (int)length - 1, line);
    buffer[text.length] = '\n';
    defer(write_to_syslog, buffer, text.length + 1);
}

bool output_lock_file(int fd, int64_t patience_ns)
{
    for (int64_t end_ns = 0; flock(fd, LOCK_EX | LOCK_NB) != 0; kernel_sleep(LOCK_RETRY_NS)) {
        if (errno != EWOULDBLOCK)
            return false;
        int64_t now_ns = clock_now_ns();
        end_ns = end_ns ? end_ns : now_ns + patience_ns;
        if (now_ns >= end_ns)
            return false;
    }
    return true;
}

void output_close_locked_file(int fd)
{
    flock(fd, LOCK_UN);
    kernel_close(fd);
}
