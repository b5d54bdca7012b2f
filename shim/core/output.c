#include "shim/core/output.h"

#include "shim/core/settings.h"
#include "shim/os/clock.h"
#include "shim/os/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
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

static struct file_status adopted_stderr;

void output_adopt_stderr(void)
{
    kernel_status_of_fd(STDERR_FILENO, &adopted_stderr);
}

bool output_has_stderr(void)
{
    struct file_status now;
    return kernel_status_of_fd(STDERR_FILENO, &now) && now.type == adopted_stderr.type &&
           now.device == adopted_stderr.device && now.inode == adopted_stderr.inode;
}

/* Under inetd, descriptor 2 is the client's connection. */
static bool stderr_is_a_client(void)
{
    return adopted_stderr.type == S_IFSOCK &&
           kernel_option(STDERR_FILENO, SOL_SOCKET, SO_DOMAIN) != AF_UNIX;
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

/* A reader that has stopped costs one wait, not one for every line. */
static void write_when_ready(int fd, const char *line, size_t length)
{
    static bool is_clogged;
    is_clogged = !(kernel_poll(fd, POLLOUT, is_clogged ? 0 : FULL_PIPE_PATIENCE_NS) & POLLOUT);
    if (!is_clogged)
        output_write_all(fd, line, length);
}

static void write_to_stderr(const char *line, size_t length)
{
    if (output_has_stderr() && !stderr_is_a_client())
        write_when_ready(STDERR_FILENO, line, length);
}

/* syslog() would keep a descriptor, and share the host's ident and mask. */
static void write_to_syslog(const char *line, size_t length, bool is_warning)
{
    static const struct sockaddr_un address = {AF_UNIX, "/dev/log"};
    static char buffer[SYSLOG_LINE_SIZE];
    struct text text = text_in(buffer, sizeof buffer);
    const char *tag = strncmp(line, "retryshim[", strlen("retryshim[")) ? "retryshim: " : "";
    text_printf(&text, "<%d>%s%.*s", LOG_USER | (is_warning ? LOG_WARNING : LOG_INFO), tag,
                (int)length - 1, line);
    int fd = kernel_socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return;
    kernel_sendto(fd, buffer, text.length, &address, sizeof address);
    kernel_close(fd);
}

static void complain_of_log_file(int error)
{
    static bool has_complained;
    char buffer[256];
    struct text text = text_in(buffer, sizeof buffer);
    text_printf(&text, "retryshim: %s: cannot append to ", settings_variable("log"));
    text_add_excerpt(&text, settings.environment.options.log);
    text_printf(&text, " (%s); using stderr\n", error_name(error));
    if (!has_complained)
        write_to_stderr(buffer, text.length);
    has_complained = true;
}

static void write_to_file(const char *line, size_t length)
{
    const char *path = settings.environment.options.log.start;
    int fd = kernel_open(path, O_WRONLY | O_APPEND | O_CREAT, 0666);
    if (fd < 0) {
        complain_of_log_file(errno);
        write_to_stderr(line, length);
        return;
    }
    write_when_ready(fd, line, length);
    kernel_close(fd);
}

void output_line(const char *line, size_t length, bool is_warning)
{
    if (output_goes_to_stderr())
        write_to_stderr(line, length);
    else if (output_goes_to_syslog())
        write_to_syslog(line, length, is_warning);
    else
        write_to_file(line, length);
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
