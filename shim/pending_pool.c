#include "shim/pending_pool.h"

#include "shim/runtime/kernel.h"

#include <string.h>

enum {
    RECORDS_IN_A_SLAB = 128
};

struct slab {
    struct slab *next;
    size_t used;
    struct pending records[RECORDS_IN_A_SLAB];
};

static struct slab *slabs;
static struct pending *free_records;
static _Atomic unsigned taken;

static struct pending *carve(void)
{
    if (!slabs || slabs->used == RECORDS_IN_A_SLAB) {
        struct slab *slab = kernel_allocate(sizeof *slab);
        if (!slab)
            return NULL;
        slab->next = slabs;
        slabs = slab;
    }
    return &slabs->records[slabs->used++];
}

struct pending *pending_pool_take(void)
{
    struct pending *pending = free_records ? free_records : carve();
    if (!pending)
        return NULL;
    free_records = pending->next_free;
    memset(pending, 0, sizeof *pending);
    taken++;
    return pending;
}

void pending_pool_give(struct pending *pending)
{
    pending->identity = 0;
    pending->next_free = free_records;
    free_records = pending;
    taken--;
}

void pending_pool_each(void (*visit)(struct pending *pending))
{
    for (struct slab *slab = slabs; slab; slab = slab->next)
        for (size_t i = 0; i < slab->used; i++)
            if (slab->records[i].identity != 0)
                visit(&slab->records[i]);
}

bool pending_exist(void)
{
    return taken > 0;
}

/* Another thread may have been in the middle of a change, so the parent's slabs are left alone. */
void pending_pool_reset_after_fork(void)
{
    slabs = NULL;
    free_records = NULL;
    taken = 0;
}
