/* The ways out that run no destructor. Shells and forked workers leave by them. */
#include "shim/fd/real.h"
#include "shim/wrappers/lifecycle.h"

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

EXPORT int execve(const char *path, char *const arguments[], char *const environment[])
{
    shim_before_exec();
    return REAL(execve)(path, arguments, environment);
}

EXPORT int execv(const char *path, char *const arguments[])
{
    shim_before_exec();
    return REAL(execv)(path, arguments);
}

EXPORT int execvp(const char *file, char *const arguments[])
{
    shim_before_exec();
    return REAL(execvp)(file, arguments);
}

EXPORT int execvpe(const char *file, char *const arguments[], char *const environment[])
{
    shim_before_exec();
    return REAL(execvpe)(file, arguments, environment);
}

EXPORT int fexecve(int fd, char *const arguments[], char *const environment[])
{
    shim_before_exec();
    return REAL(fexecve)(fd, arguments, environment);
}
