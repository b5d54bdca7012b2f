/* Reads and follows the RETRY_CONFIG file. */
#pragma once

#include "policy/config/rule.h"
#include "shim/os/kernel.h"

/* Starts as all zero but for `path`. */
struct config_file {
    const char *path;
    struct rules rules; /* the last good ones */
    void *memory;
    size_t memory_size;
    struct file_status status;
    uint64_t content_hash;
    int error; /* why the file could not be read last time */
    bool is_settled;
};

enum config_change {
    CONFIG_UNCHANGED,
    CONFIG_LOADED,
    CONFIG_REFUSED,
    CONFIG_MISSING
};

/*
 * Brings `rules` up to date, and copies them to `published` before the old ones are freed. A
 * missing file has no rules; one that is refused leaves the last good ones. Each fault is
 * reported once.
 */
enum config_change config_file_refresh(struct config_file *file, struct rules *published,
                                       struct line_sink complaints);
