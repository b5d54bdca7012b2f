#include "cli/sweep/outputs.h"

#include "cli/common/message.h"
#include "policy/base/hash.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum {
    /* The current directory may be a home, or the root. */
    MAX_ENTRIES_SEARCHED = 50000,
    /* A message or two may be missing from an output that varies. */
    LEAST_LOSS_BYTES = 256
};

static int64_t in_ns(struct timespec time)
{
    return time.tv_sec * SECOND + time.tv_nsec;
}

/* Files are stamped by the coarse clock, so this waits for it to pass the exact one. */
int64_t outputs_mark_time(void)
{
    struct timespec exact;
    struct timespec coarse;
    clock_gettime(CLOCK_REALTIME, &exact);
    do {
        usleep(1000);
        clock_gettime(CLOCK_REALTIME_COARSE, &coarse);
    } while (in_ns(coarse) <= in_ns(exact) && in_ns(exact) - in_ns(coarse) < SECOND);
    return in_ns(coarse);
}

static bool was_written(const char *path, int64_t since_ns, struct stat *file)
{
    return stat(path, file) == 0 && S_ISREG(file->st_mode) && in_ns(file->st_ctim) >= since_ns;
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static void add(struct outputs *outputs, char *path)
{
    outputs->each = resized(outputs->each, outputs->count + 1, sizeof *outputs->each);
    outputs->each[outputs->count++] = (struct output){.path = path};
}

/* Files of no size are left out, because those of /proc always look new and may never end. */
static void add_if_written(struct outputs *outputs, const char *path, int64_t since_ns,
                           bool may_be_known)
{
    struct stat file;
    struct stat other;
    if (!was_written(path, since_ns, &file) || file.st_size == 0)
        return;
    for (int ours = STDOUT_FILENO; ours <= STDERR_FILENO; ours++)
        if (fstat(ours, &other) == 0 && is_same_file(&file, &other))
            return;
    for (size_t i = 1; may_be_known && i < outputs->count; i++)
        if (stat(outputs->each[i].path, &other) == 0 && is_same_file(&file, &other))
            return;
    add(outputs, formatted("%s", path));
}

/* Breadth first, so that the bound costs the deepest files. Hidden ones are caches and the like. */
static void search_directories(struct outputs *outputs, int64_t since_ns)
{
    struct outputs queue = {0};
    struct stat top = {0};
    size_t searched = 0;
    stat(".", &top);
    add(&queue, formatted("%s", ""));
    for (size_t i = 0; i < queue.count; i++) {
        char *prefix = queue.each[i].path;
        DIR *listing = searched < MAX_ENTRIES_SEARCHED ? opendir(*prefix ? prefix : ".") : NULL;
        for (const struct dirent *entry; listing && (entry = readdir(listing)); searched++) {
            struct stat file;
            char *path = formatted("%s%s", prefix, entry->d_name);
            bool is_seen = entry->d_name[0] != '.' && lstat(path, &file) == 0;
            if (is_seen && S_ISDIR(file.st_mode) && file.st_dev == top.st_dev)
                add(&queue, formatted("%s/", path));
            else if (is_seen && S_ISREG(file.st_mode))
                add_if_written(outputs, path, since_ns, false);
            free(path);
        }
        if (listing)
            closedir(listing);
        free(prefix);
    }
    free(queue.each);
}

void outputs_discover(struct outputs *outputs, char **command, int64_t since_ns)
{
    add(outputs, NULL);
    search_directories(outputs, since_ns);
    /* An argument may be a path, or a script that has one in it. */
    for (; *command; command++) {
        add_if_written(outputs, *command, since_ns, true);
        char *script = formatted("%s", *command);
        for (char *rest = script, *word; (word = strsep(&rest, " \t\n'\"<>=;,|&()"));)
            add_if_written(outputs, word, since_ns, true);
        free(script);
    }
}

static struct content content_of(FILE *file)
{
    struct content content = {0};
    char block[BUFSIZ];
    rewind(file);
    for (size_t length; (length = fread(block, 1, sizeof block, file)) > 0;) {
        content.hash = hash_mix(content.hash, hash_span((struct span){block, length}));
        content.size += (int64_t)length;
    }
    return content;
}

struct content *outputs_read(const struct outputs *outputs, FILE *standard_output, int64_t since_ns)
{
    struct content *contents = resized(NULL, outputs->count, sizeof *contents);
    contents[0] = content_of(standard_output);
    for (size_t i = 1; i < outputs->count; i++) {
        const char *path = outputs->each[i].path;
        FILE *file = was_written(path, since_ns, &(struct stat){0}) ? fopen(path, "re") : NULL;
        contents[i] = file ? content_of(file) : (struct content){.size = NOT_WRITTEN};
        if (file)
            fclose(file);
    }
    return contents;
}

static bool content_equals(struct content a, struct content b)
{
    return a.size == b.size && a.hash == b.hash;
}

void outputs_learn(struct outputs *outputs, const struct content *contents, bool is_first)
{
    for (size_t i = 0; i < outputs->count; i++) {
        struct output *output = &outputs->each[i];
        output->varies |= !is_first && !content_equals(output->healthy, contents[i]);
        output->healthy = contents[i];
        output->least_size = smaller(is_first ? UNLIMITED : output->least_size, contents[i].size);
        output->most_size = larger(output->most_size, contents[i].size);
    }
}

/* A date or a random key, as pg_dump writes, changes the bytes of an output but hardly its size. */
bool output_is_wrong(const struct output *output, struct content content)
{
    if (!output->varies)
        return !content_equals(output->healthy, content);
    bool has_steady_size = output->most_size - output->least_size <= output->least_size / 20;
    return has_steady_size && content.size != NOT_WRITTEN &&
           output->least_size - content.size > larger(output->least_size / 4, LEAST_LOSS_BYTES);
}
