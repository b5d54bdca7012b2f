/* What a run of the command produces: its standard output, and the files that it writes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct content {
    int64_t size; /* NOT_WRITTEN for a file that the run left alone */
    uint64_t hash;
};

enum {
    NOT_WRITTEN = -1
};

struct output {
    char *path;             /* NULL for standard output, which comes first */
    struct content healthy; /* as the latest healthy run left it */
    bool varies;            /* between healthy runs */
    int64_t least_size;
    int64_t most_size;
};

struct outputs {
    struct output *each;
    size_t count;
};

/* A time that is after every change to a file so far, and not after any that is to come. */
int64_t outputs_mark_time(void);

/* Adds the files that changed since then: those near the current directory, or in the command. */
void outputs_discover(struct outputs *outputs, char **command, int64_t since_ns);

/* The content of each output after a run that began then. It is allocated. */
struct content *outputs_read(const struct outputs *outputs, FILE *standard_output,
                             int64_t since_ns);

/* Takes in what a healthy run produced. */
void outputs_learn(struct outputs *outputs, const struct content *contents, bool is_first);

/* Whether no healthy run could have left this. */
bool output_is_wrong(const struct output *output, struct content content);

static inline const char *output_name(const struct output *output)
{
    return output->path ? output->path : "standard output";
}
