#include "shim/fd/descriptor.h"

#include "shim/os/kernel.h"

#include <errno.h>

struct descriptor descriptor_first_block[DESCRIPTORS_IN_A_BLOCK];
struct descriptor *_Atomic descriptor_later_blocks[DESCRIPTOR_BLOCKS];
_Atomic unsigned descriptors_watched;
_Atomic int descriptors_highest_watched;
_Atomic uint32_t descriptor_disturbances;

static void create_block(struct descriptor *_Atomic *place)
{
    const size_t size = DESCRIPTORS_IN_A_BLOCK * sizeof(struct descriptor);
    int saved_errno = errno;
    struct descriptor *block = kernel_allocate(size);
    if (!atomic_compare_exchange_strong(place, &(struct descriptor *){NULL}, block))
        kernel_free(block, size);
    errno = saved_errno;
}

struct descriptor *descriptor_claim_high(int fd)
{
    unsigned index = (unsigned)fd / DESCRIPTORS_IN_A_BLOCK;
    if (index < DESCRIPTOR_BLOCKS && !descriptor_later_blocks[index])
        create_block(&descriptor_later_blocks[index]);
    return descriptor_find(fd);
}

struct descriptor *descriptor_next(int *fd)
{
    for (; *fd < DESCRIPTOR_BLOCKS * DESCRIPTORS_IN_A_BLOCK; *fd += DESCRIPTORS_IN_A_BLOCK) {
        struct descriptor *descriptor = descriptor_find(*fd);
        if (descriptor)
            return descriptor;
    }
    return NULL;
}

void descriptor_mark_disturbed(struct descriptor *descriptor)
{
    descriptor->has_rare_notes = descriptor->may_be_rearmed = true;
    descriptor->disturbed_at = ++descriptor_disturbances;
}

bool descriptor_was_disturbed_since(const struct descriptor *descriptor, uint32_t disturbances)
{
    uint32_t disturbed_at = descriptor->disturbed_at;
    return disturbed_at - disturbances - 1 < descriptor_disturbances - disturbances;
}

void descriptor_clear_notes(struct descriptor *descriptor)
{
    descriptor_clear_usual_notes(descriptor);
    POKE(descriptor->has_rare_notes, false);
    POKE(descriptor->may_be_rearmed, false);
    POKE(descriptor->is_corked, false);
    POKE(descriptor->is_bound_to_any_port, false);
    POKE(descriptor->port_was_read, false);
    POKE(descriptor->is_known_set, false);
    for (int i = 0; i < TUNED_OPTION_COUNT; i++)
        POKE(descriptor->chosen_options[i], 0);
    for (int i = 1; i < MAX_REGISTRATIONS; i++)
        POKE(descriptor->registrations[i].set_plus_one, 0);
}
