/* A state file's rows at one moment, by call and then by destination. */
#pragma once

#include "cli/common/message.h"
#include "shim/core/run_tree.h"

/* The calls of a row that are being retried now. */
struct waiting {
    uint64_t calls;
    int64_t longest_ns;
};

/* Starts as all zero. */
struct snapshot {
    size_t count;
    struct state_record *records;
    struct report_row *rows; /* one for each record */
    struct waiting *waiting; /* likewise */
    size_t damaged;
    /* For each gap that the processes of a run know of, the printable name of a program, or NULL.
     */
    char *gaps[GAP_COUNT];
    struct words problem; /* why it could not be taken */
};

/* Replaces what the snapshot held. It is empty if this returns false. */
bool snapshot_take(struct snapshot *snapshot, const char *path);
void snapshot_free(struct snapshot *snapshot);

void snapshot_add_gap(struct snapshot *snapshot, enum gap gap, const char *program);
void snapshot_drop_gap(struct snapshot *snapshot, enum gap gap);
