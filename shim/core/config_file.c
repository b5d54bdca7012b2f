#include "shim/core/config_file.h"

#include "policy/base/hash.h"
#include "policy/config/rule_parser.h"
#include "shim/core/faults.h"
#include "shim/os/clock.h"
#include "shim/os/resolver.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define LONGEST_TICK_NS (50 * MILLISECOND)

struct refresh {
    struct config_file *file;
    struct rules *published;
    struct line_sink complaints;
};

static void install(const struct refresh *refresh, struct rules rules, void *memory, size_t size)
{
    struct config_file *file = refresh->file;
    void *old_memory = file->memory;
    size_t old_size = file->memory_size;
    rules_carry_counts(&file->rules, &rules);
    /* A child forked by another thread just now must find a count that suits the array. */
    refresh->published->count = 0;
    atomic_thread_fence(memory_order_seq_cst);
    refresh->published->source = rules.source;
    refresh->published->each = rules.each;
    atomic_thread_fence(memory_order_seq_cst);
    refresh->published->count = rules.count;
    file->rules = rules;
    file->memory = memory;
    file->memory_size = size;
    if (!faults_are_being_read())
        kernel_free(old_memory, old_size);
}

static const char *problem_text(int error)
{
    return error == ENOENT   ? "there is no such file; it will be followed once it exists"
           : error == EISDIR ? "this is a directory, not a file of rules"
           : error == ESPIPE ? "this is not a regular file"
           : error == EFBIG  ? "the file is larger than 4 MiB"
                             : NULL;
}

static enum config_change fail(const struct refresh *refresh, int error)
{
    struct config_file *file = refresh->file;
    if (file->error == error)
        return CONFIG_UNCHANGED;
    file->error = error;
    file->content_hash = 0;
    char buffer[COMPLAINT_SIZE];
    struct text text = text_in(buffer, sizeof buffer);
    text_add_printable(&text, span_of(file->path));
    if (problem_text(error))
        text_printf(&text, ": %s", problem_text(error));
    else
        text_printf(&text, ": cannot read the file (%s)", error_name(error));
    refresh->complaints.put(refresh->complaints.context, buffer);
    if (error != ENOENT)
        return CONFIG_REFUSED;
    install(refresh, (struct rules){0}, NULL, 0);
    return CONFIG_MISSING;
}

static enum config_change parse(const struct refresh *refresh, struct span text)
{
    struct config_file *file = refresh->file;
    uint64_t hash = hash_span(text);
    if (hash == file->content_hash)
        return CONFIG_UNCHANGED;
    size_t size = rules_memory_needed(text);
    void *memory = kernel_allocate(size);
    if (!memory)
        return fail(refresh, ENOMEM);
    file->content_hash = hash;
    file->error = 0;
    struct rules rules;
    if (!rules_parse(&(struct rule_input){file->path, SYNTAX_FILE, text, resolver_search_list},
                     memory, &rules, refresh->complaints)) {
        kernel_free(memory, size);
        return CONFIG_REFUSED;
    }
    install(refresh, rules, memory, size);
    return CONFIG_LOADED;
}

static ssize_t read_whole(const char *path, char *buffer, size_t size)
{
    int fd = kernel_open(path, O_RDONLY, 0);
    if (fd < 0)
        return -1;
    size_t length = 0;
    ssize_t count;
    while ((count = kernel_read(fd, buffer + length, size - length)) > 0)
        length += (size_t)count;
    kernel_close(fd);
    return count < 0 ? -1 : (ssize_t)length;
}

static enum config_change load(const struct refresh *refresh, size_t size)
{
    char *buffer = kernel_allocate(size + 1);
    ssize_t length = buffer ? read_whole(refresh->file->path, buffer, size + 1) : -1;
    enum config_change change = CONFIG_UNCHANGED;
    if (length < 0)
        change = fail(refresh, errno);
    else if ((size_t)length == size) /* otherwise it is being written; look again next time */
        change = parse(refresh, (struct span){buffer, size});
    kernel_free(buffer, size + 1);
    return change;
}

enum config_change config_file_refresh(struct config_file *file, struct rules *published,
                                       struct line_sink complaints)
{
    const struct refresh refresh = {file, published, complaints};
    struct file_status status;
    if (!kernel_status_of_path(file->path, &status))
        return fail(&refresh, errno);
    if (status.type != S_IFREG)
        return fail(&refresh, status.type == S_IFDIR ? EISDIR : ESPIPE);
    if (status.size > MAX_RULE_TEXT_BYTES)
        return fail(&refresh, EFBIG);
    bool is_same = memcmp(&status, &file->status, sizeof status) == 0 && file->error == 0;
    if (is_same && file->is_settled)
        return CONFIG_UNCHANGED;
    /* A second edit within one tick of the file system's clock shows only in the content. */
    file->is_settled =
        is_same && llabs(clock_wall_ns() - (int64_t)status.changed_ns) > LONGEST_TICK_NS;
    file->status = status;
    return load(&refresh, (size_t)status.size);
}
