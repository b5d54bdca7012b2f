/* The ways out that run no destructor, and the ways to start another program. */
#include "shim/core/hint.h"
#include "shim/core/run_tree.h"
#include "shim/fd/connection_calls.h"
#include "shim/fd/real.h"
#include "shim/wrappers/lifecycle.h"

#include <alloca.h>
#include <errno.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdlib.h>

static void give_hint(int status, void *context)
{
    (void)context;
    hint_give(status);
}

/* Nothing else tells the status that main returns. musl has no on_exit, and so no hint then. */
__attribute__((constructor)) static void watch_exit_status(void)
{
    int saved_errno = errno;
    REAL(on_exit)(give_hint, NULL);
    errno = saved_errno;
}

static void finish(int status)
{
    shim_finish();
    hint_give(status);
}

EXPORT void _exit(int status)
{
    finish(status);
    REAL(_exit)(status);
    __builtin_unreachable();
}

EXPORT void _Exit(int status)
{
    finish(status);
    REAL(_exit)(status);
    __builtin_unreachable();
}

EXPORT void quick_exit(int status)
{
    finish(status);
    REAL(quick_exit)(status);
    __builtin_unreachable();
}

/* The parent leaves by libc's own _exit. */
EXPORT int daemon(int keeps_directory, int keeps_streams)
{
    shim_before_exec();
    return REAL(daemon)(keeps_directory, keeps_streams);
}

/* Returns what run_tree_start_failed takes, as does before_spawn. */
static uint64_t before_exec(const char *program, char *const *environment)
{
    if (!shim_is_active())
        return 0;
    connections_before_exec();
    shim_before_exec();
    return run_tree_before_start(program, environment);
}

/* Says who has inherited the sockets that are being retried: 0 for nobody. */
static void lend_connections(pid_t heir)
{
    if (shim_is_active() && descriptors_are_watched())
        connections_lend(getpid(), heir);
}

/* Until the child's pid is known, ours stands for it. */
static uint64_t before_spawn(const char *program, char *const *environment)
{
    if (!shim_is_active())
        return 0;
    if (descriptors_are_watched())
        lend_connections(getpid());
    return run_tree_before_start(program, environment);
}

/* An exec that returns has failed, and so has a spawn that returns anything but 0. */
static int after_start(uint64_t start, int result)
{
    if (result != 0)
        run_tree_start_failed(start);
    return result;
}

static const char *first_of(char *const *arguments)
{
    return arguments ? arguments[0] : NULL;
}

EXPORT int execve(const char *path, char *const arguments[], char *const environment[])
{
    uint64_t start = before_exec(path, environment);
    return after_start(start, REAL(execve)(path, arguments, environment));
}

EXPORT int execv(const char *path, char *const arguments[])
{
    uint64_t start = before_exec(path, environ);
    return after_start(start, REAL(execv)(path, arguments));
}

EXPORT int execvp(const char *file, char *const arguments[])
{
    uint64_t start = before_exec(file, environ);
    return after_start(start, REAL(execvp)(file, arguments));
}

EXPORT int execvpe(const char *file, char *const arguments[], char *const environment[])
{
    uint64_t start = before_exec(file, environment);
    return after_start(start, REAL(execvpe)(file, arguments, environment));
}

EXPORT int fexecve(int fd, char *const arguments[], char *const environment[])
{
    uint64_t start = before_exec(first_of(arguments), environment);
    return after_start(start, REAL(fexecve)(fd, arguments, environment));
}

EXPORT int execveat(int directory, const char *path, char *const arguments[],
                    char *const environment[], int flags)
{
    uint64_t start = before_exec(first_of(arguments), environment);
    return after_start(start, REAL(execveat)(directory, path, arguments, environment, flags));
}

enum list_form {
    LIST_PLAIN,
    LIST_SEARCHED,
    LIST_WITH_ENVIRONMENT
};

/* libc's list forms reach the kernel unseen. As there, the array is no bigger than the caller's. */
static int exec_list(enum list_form form, const char *path, const char *first, va_list rest)
{
    va_list counted;
    va_copy(counted, rest);
    size_t count = 0;
    for (const char *argument = first; argument; argument = va_arg(counted, const char *))
        count++;
    va_end(counted);
    char **arguments = alloca((count + 1) * sizeof *arguments);
    arguments[0] = (char *)first;
    for (size_t i = 1; i <= count; i++)
        arguments[i] = va_arg(rest, char *);
    char **environment = form == LIST_WITH_ENVIRONMENT ? va_arg(rest, char **) : environ;
    uint64_t start = before_exec(path, environment);
    return after_start(start, form == LIST_SEARCHED ? REAL(execvp)(path, arguments)
                                                    : REAL(execve)(path, arguments, environment));
}

EXPORT int execl(const char *path, const char *first, ...)
{
    va_list rest;
    va_start(rest, first);
    int result = exec_list(LIST_PLAIN, path, first, rest);
    va_end(rest);
    return result;
}

EXPORT int execlp(const char *file, const char *first, ...)
{
    va_list rest;
    va_start(rest, first);
    int result = exec_list(LIST_SEARCHED, file, first, rest);
    va_end(rest);
    return result;
}

EXPORT int execle(const char *path, const char *first, ...)
{
    va_list rest;
    va_start(rest, first);
    int result = exec_list(LIST_WITH_ENVIRONMENT, path, first, rest);
    va_end(rest);
    return result;
}

static int spawn(__typeof__(&posix_spawn) real, pid_t *pid, const char *program,
                 const posix_spawn_file_actions_t *actions, const posix_spawnattr_t *attributes,
                 char *const arguments[], char *const environment[])
{
    pid_t unwanted;
    pid = pid ? pid : &unwanted;
    uint64_t start = before_spawn(program, environment);
    int error = real(pid, program, actions, attributes, arguments, environment);
    lend_connections(error == 0 ? *pid : 0);
    return after_start(start, error);
}

EXPORT int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                       const posix_spawnattr_t *attributes, char *const arguments[],
                       char *const environment[])
{
    return spawn(REAL(posix_spawn), pid, path, actions, attributes, arguments, environment);
}

EXPORT int posix_spawnp(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions,
                        const posix_spawnattr_t *attributes, char *const arguments[],
                        char *const environment[])
{
    return spawn(REAL(posix_spawnp), pid, file, actions, attributes, arguments, environment);
}

/* The copy escapes close-on-exec, and is made inside libc. */
EXPORT int posix_spawn_file_actions_adddup2(posix_spawn_file_actions_t *actions, int fd, int copy)
{
    if (shim_is_active())
        connection_hand_over(fd);
    return REAL(posix_spawn_file_actions_adddup2)(actions, fd, copy);
}

EXPORT int system(const char *command)
{
    if (command)
        before_spawn("sh", environ);
    int status = REAL(system)(command);
    lend_connections(0);
    return status;
}

EXPORT FILE *popen(const char *command, const char *mode)
{
    before_spawn("sh", environ);
    return REAL(popen)(command, mode);
}
