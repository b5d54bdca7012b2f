#include "shim/fd/supervised.h"

#include "shim/fd/real.h"
#include "shim/os/kernel.h"

#include <dlfcn.h>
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
static bool next_connect_is_libcs(void)
{
    Dl_info next;
    Dl_info libc;
    return dladdr(real_symbol(REAL_connect), &next) && dladdr(dlsym(RTLD_NEXT, "tcdrain"), &libc) &&
           next.dli_fbase == libc.dli_fbase;
}

bool supervised_mark_calls(void)
{
    if (!next_connect_is_libcs())
        return false;
    next_getsockopt = REAL(getsockopt);
    real_symbols[REAL_connect] = (void *)marked_connect;
    real_symbols[REAL_getsockopt] = (void *)marked_getsockopt;
    return true;
}
