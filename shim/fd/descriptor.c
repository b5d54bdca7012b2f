#include "shim/fd/descriptor.h"

#include "shim/os/kernel.h"

#include <errno.h>

enum {
    MAX_BLOCKS = 16384
};

struct descriptor descriptor_first_block[DESCRIPTORS_IN_A_BLOCK];
_Atomic unsigned descriptors_watched;
_Atomic int descriptors_highest_watched;
_Atomic uint32_t descriptor_disturbances;

static struct descriptor *_Atomic blocks[MAX_BLOCKS];

static struct descriptor *create_block(struct descriptor *_Atomic *place)
{
    const size_t size = DESCRIPTORS_IN_A_BLOCK * sizeof(struct descriptor);
    int saved_errno = errno;
    struct descriptor *block = kernel_allocate(size);
    struct descriptor *other = NULL;
    if (!atomic_compare_exchange_strong(place, &other, block)) {
        kernel_free(block, size);
        block = other;
    }
    errno = saved_errno;
    return block;
}

struct descriptor *descriptor_find_high(int fd, bool creates)
{
    unsigned index = (unsigned)fd / DESCRIPTORS_IN_A_BLOCK;
    if (index >= MAX_BLOCKS)
        return NULL;
    struct descriptor *block = blocks[index];
    if (!block && creates)
        block = create_block(&blocks[index]);
    return block ? &block[fd % DESCRIPTORS_IN_A_BLOCK] : NULL;
}

struct descriptor *descriptor_next(int *fd)
{
    for (; *fd < MAX_BLOCKS * DESCRIPTORS_IN_A_BLOCK; *fd += DESCRIPTORS_IN_A_BLOCK) {
        struct descriptor *descriptor = descriptor_find(*fd);
        if (descriptor)
            return descriptor;
    }
    return NULL;
}

/* The count rises first and falls last, so it is never 0 while a descriptor is watched. */
bool descriptor_change_watch(struct descriptor *descriptor, enum watch from, enum watch to)
{
    bool begins = from < WATCH_FIRST_ATTEMPT && to >= WATCH_FIRST_ATTEMPT;
    bool ends = from >= WATCH_FIRST_ATTEMPT && to < WATCH_FIRST_ATTEMPT;
    uint8_t expected = (uint8_t)from;
    if (begins)
        descriptors_watched++;
    bool changed = atomic_compare_exchange_strong(&descriptor->watch, &expected, (uint8_t)to);
    if (changed ? ends : begins)
        descriptors_watched--;
    return changed;
}

void descriptor_set_idle_watch(struct descriptor *descriptor, enum watch watch)
{
    enum watch present = descriptor_watch(descriptor);
    if (descriptor && present != watch && present < WATCH_FIRST_ATTEMPT)
        descriptor_change_watch(descriptor, present, watch);
}

void descriptor_mark_disturbed(struct descriptor *descriptor)
{
    descriptor->may_be_rearmed = true;
    descriptor->disturbed_at = ++descriptor_disturbances;
}

bool descriptor_was_disturbed_since(const struct descriptor *descriptor, uint32_t disturbances)
{
    uint32_t disturbed_at = descriptor->disturbed_at;
    return disturbed_at - disturbances - 1 < descriptor_disturbances - disturbances;
}

#define CLEAR(field) atomic_store_explicit(&(field), 0, memory_order_relaxed)

void descriptor_clear_notes(struct descriptor *descriptor)
{
    CLEAR(descriptor->has_notes);
    CLEAR(descriptor->may_be_rearmed);
    CLEAR(descriptor->is_stream);
    CLEAR(descriptor->is_corked);
    CLEAR(descriptor->is_bound_to_any_port);
    CLEAR(descriptor->port_was_read);
    CLEAR(descriptor->is_known_set);
    CLEAR(descriptor->set_name);
    for (int i = 0; i < TUNED_OPTION_COUNT; i++)
        CLEAR(descriptor->chosen_options[i]);
    for (int i = 0; i < MAX_REGISTRATIONS; i++)
        CLEAR(descriptor->registrations[i].set_plus_one);
}
