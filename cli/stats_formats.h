/* The forms in which `retryshim stats` prints a snapshot. */
#pragma once

#include "cli/snapshot.h"

void print_table(const struct snapshot *snapshot);
void print_json(const struct snapshot *snapshot);
void print_csv(const struct snapshot *snapshot);
void print_prometheus(const struct snapshot *snapshot);

/* A line for each destination that is failing. */
void print_failing(const struct snapshot *snapshot);
