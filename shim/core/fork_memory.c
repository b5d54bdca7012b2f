#include "shim/core/fork_memory.h"

#include "policy/base/hash.h"
#include "shim/os/kernel.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#define SIZE ((size_t)FORK_AREA_COUNT * FORK_AREA_SIZE)

char *_Atomic fork_memory;

void fork_memory_prepare(void)
{
    if (fork_memory)
        return;
    int saved_errno = errno;
    char *none = NULL;
    char *memory = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory != MAP_FAILED && !atomic_compare_exchange_strong(&fork_memory, &none, memory))
        kernel_free(memory, SIZE);
    errno = saved_errno;
}

void *fork_memory_claim(enum fork_area area)
{
    fork_memory_prepare();
    return fork_memory_find(area);
}

/* A firewall can tell users apart, and so can the mode of a unix socket. */
uint64_t fork_memory_scope(void)
{
    struct file_status network;
    kernel_status_of_path("/proc/thread-self/ns/net", &network);
    return hash_mix(network.inode, geteuid());
}
