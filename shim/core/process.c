#include "shim/core/process.h"

#include "shim/core/fork_memory.h"
#include "shim/core/settings.h"
#include "shim/os/clock.h"
#include "shim/os/signals.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

enum {
    PRINTABLE_NAME_SIZE = 64
};

struct process process;
_Thread_local bool process_may_be_vfork_child;
_Thread_local int *thread_errno_place;
static struct program program;
static uint64_t lineage; /* tells a forked child from its parent and its siblings */
static struct random jitter;
static bool jitter_is_seeded;

void program_name_from_path(char name[NAME_SIZE], const char *path)
{
    const char *slash = strrchr(path, '/');
    struct text text = text_in(name, NAME_SIZE);
    text_add(&text, slash ? slash + 1 : path);
}

void process_start(int64_t started_ns)
{
    process.pid = getpid();
    process.started_ns = started_ns;
    /* Copied now, because programs that set their title overwrite it. */
    const char *path = (const char *)getauxval(AT_EXECFN); /* NOLINT(performance-no-int-to-ptr) */
    program_name_from_path(program.invoked, path ? path : "");
}

bool process_ask_if_vfork_child(void)
{
    process_may_be_vfork_child = process.pid != 0 && getpid() != process.pid;
    return process_may_be_vfork_child;
}

void process_take_name(const char *path)
{
    program_name_from_path(program.invoked, path);
}

void process_before_fork(void)
{
    process.children++;
    fork_memory_prepare();
}

void process_after_fork(void)
{
    process.pid = getpid();
    process.generation++;
    lineage = hash_mix(lineage, process.children);
    jitter_is_seeded = false;
}

const struct program *process_program(void)
{
    static char path[PATH_MAX];
    static bool is_known;
    if (is_known)
        return &program;
    if (readlink("/proc/self/exe", path, sizeof path - 1) > 0)
        program_name_from_path(program.executable, path);
    is_known = true;
    return &program;
}

const char *process_name(void)
{
    static char name[PRINTABLE_NAME_SIZE];
    struct text text = text_in(name, sizeof name);
    text_add_printable(&text, span_of(program.invoked));
    return name;
}

struct random *process_random(void)
{
    if (!jitter_is_seeded) {
        int64_t seed = settings.environment.options.seed;
        uint64_t chance = hash_mix((uint64_t)clock_now_ns(), (uint64_t)process.pid);
        jitter = (struct random){hash_mix(seed == UNLIMITED ? chance : (uint64_t)seed, lineage), 0};
        jitter_is_seeded = true;
    }
    return &jitter;
}

struct thread_state {
    sigset_t signal_mask;
    int cancel_state;
    int saved_errno;
};

_Thread_local bool lock_is_mine;
_Thread_local void (*lock_epilogue)(void);
_Atomic uint32_t knowledge_version;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct thread_state holder;

bool lock_enter(void)
{
    if (lock_is_mine || getpid() != process.pid)
        return false;
    struct thread_state state = {.saved_errno = errno};
    signals_hold(&state.signal_mask);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state.cancel_state);
    lock_is_mine = true;
    pthread_mutex_lock(&mutex);
    holder = state;
    return true;
}

void lock_leave(void)
{
    if (!lock_is_mine)
        return;
    struct thread_state state = holder;
    knowledge_version++;
    pthread_mutex_unlock(&mutex);
    lock_is_mine = false;
    void (*epilogue)(void) = lock_epilogue;
    lock_epilogue = NULL;
    if (epilogue)
        epilogue();
    pthread_setcancelstate(state.cancel_state, &state.cancel_state);
    signals_release(&state.signal_mask);
    errno = state.saved_errno;
}

/*
 * fork does not wait for the lock, which could deadlock against an allocator's own fork handlers.
 * The child throws away whatever another thread might have left half done.
 */
void lock_reset_after_fork(void)
{
    if (!lock_is_mine)
        mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}
