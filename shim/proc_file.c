#include "shim/proc_file.h"

#include "shim/runtime/kernel.h"

#include <fcntl.h>
#include <string.h>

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
