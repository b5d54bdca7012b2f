#include "shim/core/host_lists.h"

#include "policy/base/number.h"
#include "shim/os/kernel.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum {
    REMEMBERED_PROCESSES = 4
};

static struct reading {
    pid_t pid;
    int64_t read_ns;
    struct host_lists lists;
} readings[REMEMBERED_PROCESSES];

/* The file holds terminated words. One that is longer than the buffer is read in pieces. */
static void read_words(struct host_lists *lists, pid_t pid, const char *file, bool are_variables)
{
    static char buffer[4096];
    struct text path = text_in(buffer, sizeof buffer);
    if (pid == 0)
        text_printf(&path, "/proc/self/%s", file);
    else
        text_printf(&path, "/proc/%d/%s", (int)pid, file);
    int fd = kernel_open(buffer, O_RDONLY, 0);
    if (fd < 0)
        return;
    size_t kept = 0;
    for (ssize_t count; (count = kernel_read(fd, buffer + kept, sizeof buffer - kept)) > 0;) {
        struct span rest = {buffer, kept + (size_t)count};
        for (struct span word; (rest.length == sizeof buffer || span_has(rest, '\0')) &&
                               span_next(&rest, '\0', &word);)
            host_lists_read(lists, word, are_variables);
        kept = rest.length;
        if (kept > 0)
            memmove(buffer, rest.start, kept);
    }
    kernel_close(fd);
    memset(buffer, 0, sizeof buffer);
}

const struct host_lists *host_lists_of(pid_t pid, bool must_be_fresh, int64_t now_ns)
{
    struct reading *reading = &readings[pid % REMEMBERED_PROCESSES];
    if (reading->read_ns != 0 && reading->pid == pid &&
        (!must_be_fresh || now_ns - reading->read_ns < SECOND))
        return &reading->lists;
    memset(reading, 0, sizeof *reading);
    read_words(&reading->lists, pid, "cmdline", false);
    if (pid != 0)
        read_words(&reading->lists, pid, "environ", true);
    /* Our own may have grown since the start, from a .env file for instance. */
    for (char **variable = environ; pid == 0 && variable && *variable; variable++)
        host_lists_read(&reading->lists, span_of(*variable), true);
    host_lists_finish(&reading->lists);
    reading->pid = pid;
    reading->read_ns = now_ns;
    return &reading->lists;
}
