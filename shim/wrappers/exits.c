/* The ways out that run no destructor. Shells and forked workers leave by them. */
#include "shim/lifecycle.h"
#include "shim/real.h"

#include <stdlib.h>

static _Noreturn void leave(int status)
{
    shim_finish();
    REAL(_exit)(status);
    __builtin_unreachable();
}

EXPORT void _exit(int status)
{
    leave(status);
}

EXPORT void _Exit(int status)
{
    leave(status);
}
