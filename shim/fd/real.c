#include "shim/fd/real.h"

#include "shim/fd/loader.h"

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <sys/auxv.h>

#define REAL_NAME(name) #name "\0"
static const char names[] = REAL_SYMBOLS(REAL_NAME);

void *_Atomic real_symbols[REAL_SYMBOL_COUNT];

static long not_implemented(void)
{
    errno = ENOSYS;
    return -1;
}

void *real_resolve(enum real_symbol symbol)
{
    const char *name = names;
    for (enum real_symbol earlier = 0; earlier < symbol; earlier++)
        name += strlen(name) + 1;
    void *function = loader_find_next(name);
    /* The first answer stands: a slower thread may have read libc after its redirection. */
    void *unknown = NULL;
    atomic_compare_exchange_strong(&real_symbols[symbol], &unknown,
                                   function ? function : (void *)not_implemented);
    return real_symbols[symbol];
}

/* An older libc lacks these, so the search runs on into libraries that could later be unloaded. */
__attribute__((constructor)) static void resolve_recent_names(void)
{
    real_symbol(REAL_epoll_pwait2);
    real_symbol(REAL_execveat);
}

void real_resolve_all(void)
{
    for (enum real_symbol symbol = 0; symbol < REAL_SYMBOL_COUNT; symbol++)
        real_symbol(symbol);
}

void real_redirect_libc(void)
{
    static atomic_bool is_done;
    if (is_done)
        return;
    int saved_errno = errno;
    real_resolve_all();
    loader_redirect_libc(names);
    is_done = true;
    errno = saved_errno;
}

#ifdef __GLIBC__
/* For the library's own use. glibc's would be linked in, as a call of a name that musl lacks. */
int pthread_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void))
{
    int (*add)(void (*)(void), void (*)(void), void (*)(void), void *owner) =
        loader_find_next("__register_atfork");
#ifndef HAS_TIME64_NAMES
    /* 32-bit musl waits under names that this build does not wrap, so there it must not start. */
    if (!add)
        add = loader_find_next("pthread_atfork");
#endif
    return add ? add(prepare, parent, child, NULL) : ENOSYS;
}

#ifdef __aarch64__
/* libgcc's atomics ask for this, which musl lacks too. */
unsigned long __getauxval(unsigned long type);
unsigned long __getauxval(unsigned long type)
{
    return getauxval(type);
}
#endif
#endif
