/* A state file's rows at one moment, by call and then by destination. */
#pragma once

#include "cli/common/message.h"
#include "shim/core/state_file.h"

/* Starts as all zero. */
struct snapshot {
    size_t count;
    struct state_record *records;
    struct report_row *rows; /* one for each record */
    size_t damaged;
    struct words problem; /* why it could not be taken */
};

/* Replaces what the snapshot held. It is empty if this returns false. */
bool snapshot_take(struct snapshot *snapshot, const char *path);
void snapshot_free(struct snapshot *snapshot);
