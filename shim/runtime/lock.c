#include "shim/runtime/lock.h"

#include "shim/runtime/process.h"
#include "shim/runtime/signals.h"

#include <errno.h>
#include <pthread.h>
#include <unistd.h>

struct thread_state {
    sigset_t signal_mask;
    int cancel_state;
    int saved_errno;
};

_Thread_local bool lock_is_mine;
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
    pthread_mutex_unlock(&mutex);
    lock_is_mine = false;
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
