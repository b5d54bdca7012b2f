#include "shim/fd/supervised.h"

#include "shim/fd/loader.h"
#include "shim/fd/real.h"
#include "shim/os/kernel.h"

#include <link.h>
#include <pthread.h>
#include <sys/syscall.h>

/* A cancellation point, as libc's is. */
static int marked_connect(int fd, const struct sockaddr *address, socklen_t length)
{
    int type;
    /* NOLINTNEXTLINE(cert-pos47-c,concurrency-thread-canceltype-asynchronous) */
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &type);
    int error = kernel_connect(fd, address, length);
    pthread_setcanceltype(type, NULL);
    return error == 0 ? 0 : -1;
}

static __typeof__(getsockopt) *next_getsockopt;

static int marked_getsockopt(int fd, int level, int name, void *value, socklen_t *length)
{
    if (level != SOL_SOCKET || name != SO_ERROR)
        return next_getsockopt(fd, level, name, value, length);
    return (int)syscall(SYS_getsockopt, fd, level, name, value, length, KERNEL_SUPERVISOR_PASS);
}

/* Nobody wraps tcdrain, and it is where connect is: before glibc 2.34, that can be libpthread. */
static int holds_connect_and_tcdrain(struct dl_phdr_info *library, size_t size, void *in_libc)
{
    (void)size;
    for (size_t i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        uintptr_t start = library->dlpi_addr + segment->p_vaddr;
        if ((uintptr_t)REAL(connect) - start < segment->p_memsz)
            return (uintptr_t)in_libc - start < segment->p_memsz;
    }
    return 0;
}

bool supervised_mark_calls(void)
{
    if (!dl_iterate_phdr(holds_connect_and_tcdrain, loader_find_next("tcdrain")))
        return false;
    next_getsockopt = REAL(getsockopt);
    real_symbols[REAL_connect] = (void *)marked_connect;
    real_symbols[REAL_getsockopt] = (void *)marked_getsockopt;
    return true;
}
