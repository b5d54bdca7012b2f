#include "shim/fd/real.h"

#include <dlfcn.h>
#include <errno.h>

#define REAL_NAME(name) #name,
static const char names[REAL_SYMBOL_COUNT][40] = {REAL_SYMBOLS(REAL_NAME)};

void *_Atomic real_symbols[REAL_SYMBOL_COUNT];

static long not_implemented(void)
{
    errno = ENOSYS;
    return -1;
}

void *real_resolve(enum real_symbol symbol)
{
    int saved_errno = errno;
    void *function = dlsym(RTLD_NEXT, names[symbol]);
    if (!function) {
        dlerror();
        function = (void *)not_implemented;
    }
    atomic_store_explicit(&real_symbols[symbol], function, memory_order_relaxed);
    errno = saved_errno;
    return function;
}

void real_resolve_all(void)
{
    for (enum real_symbol symbol = 0; symbol < REAL_SYMBOL_COUNT; symbol++)
        real_resolve(symbol);
}
