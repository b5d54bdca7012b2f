/* Memory for pending records, which cannot come from the host's allocator. Under the lock. */
#pragma once

#include "shim/pending.h"

/* Zeroed. NULL without memory. */
struct pending *pending_pool_take(void);
void pending_pool_give(struct pending *pending);

/* `visit` may give its record back. */
void pending_pool_each(void (*visit)(struct pending *pending));

void pending_pool_reset_after_fork(void);
