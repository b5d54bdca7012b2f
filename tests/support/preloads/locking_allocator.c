/*
 * An allocator that does I/O under its own lock, as jemalloc does while it starts. It aborts where
 * a real one would deadlock, and never reuses memory.
 */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

union block {
    size_t size;
    max_align_t alignment;
};

/* A scenario finds this with dlsym. */
atomic_int allocations;

static union block arena[1 << 20];
static size_t used;
static atomic_bool is_locked;

static void read_settings(void)
{
    char byte = 0;
    int fd = open("/dev/zero", O_RDWR | O_CLOEXEC);
    if (read(fd, &byte, 1) != 1 || write(fd, &byte, 1) != 1 || close(fd) != 0)
        abort();
}

static void *allocate(size_t size)
{
    if (atomic_exchange(&is_locked, true))
        abort();
    read_settings();
    allocations++;
    union block *block = &arena[used];
    used += 2 + size / sizeof *block;
    if (used >= sizeof arena / sizeof *arena)
        abort();
    block->size = size;
    is_locked = false;
    return block + 1;
}

void *malloc(size_t size)
{
    return allocate(size);
}

void *calloc(size_t count, size_t size)
{
    return allocate(count * size);
}

void *realloc(void *old, size_t size)
{
    size_t old_size = old ? ((union block *)old)[-1].size : 0;
    void *memory = allocate(size);
    return old ? memcpy(memory, old, old_size < size ? old_size : size) : memory;
}

void free(void *memory)
{
    (void)memory;
}

__attribute__((constructor)) static void allocate_early(void)
{
    allocate(1);
}
