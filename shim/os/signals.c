#include "shim/os/signals.h"

#include "shim/os/clock.h"
#include "shim/os/kernel.h"

#include <errno.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#define KERNEL_SIGSET_SIZE ((size_t)_NSIG / 8)

/* The kernel kills a process that faults with the signal blocked. sigfillset spares libc's own. */
static void fill_with_holdable(sigset_t *set)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
    sigfillset(set);
    for (size_t i = 0; i < sizeof faults / sizeof faults[0]; i++)
        sigdelset(set, faults[i]);
}

void signals_hold(sigset_t *program_mask)
{
    sigset_t holdable;
    fill_with_holdable(&holdable);
    sigprocmask(SIG_BLOCK, &holdable, program_mask);
}

void signals_release(const sigset_t *program_mask)
{
    int saved_errno = errno;
    sigprocmask(SIG_SETMASK, program_mask, NULL);
    errno = saved_errno;
}

/* libc's sigtimedwait would rewrite the siginfo that has to be queued again unchanged. */
static int take_signal(const sigset_t *wanted, siginfo_t *info, int64_t timeout_ns)
{
    struct kernel_timespec timeout = kernel_timespec_from(timeout_ns);
    return (int)syscall(SYS_rt_sigtimedwait, wanted, info, &timeout, KERNEL_SIGSET_SIZE);
}

static int take_signal_cancellably(const sigset_t *wanted, siginfo_t *info, int64_t timeout_ns)
{
    int cancel_type;
    /* NOLINTNEXTLINE(cert-pos47-c): it spans one system call, as in libc's own wrappers. */
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &cancel_type);
    int signal_number = take_signal(wanted, info, timeout_ns);
    pthread_setcanceltype(cancel_type, &cancel_type);
    return signal_number;
}

void signals_raise(int signal_number)
{
    syscall(SYS_tgkill, getpid(), syscall(SYS_gettid), signal_number);
}

static void queue_again(int signal_number, siginfo_t *info)
{
    if (syscall(SYS_rt_tgsigqueueinfo, getpid(), syscall(SYS_gettid), signal_number, info) != 0)
        signals_raise(signal_number);
}

static bool interrupts(int signal_number, enum restart restart)
{
    struct sigaction action;
    if (sigaction(signal_number, NULL, &action) != 0 || action.sa_handler == SIG_DFL ||
        action.sa_handler == SIG_IGN)
        return false;
    return restart == RESTART_NEVER || !(action.sa_flags & SA_RESTART);
}

bool signals_sleep_until(int64_t end_ns, const sigset_t *program_mask, enum restart restart)
{
    sigset_t wanted;
    fill_with_holdable(&wanted);
    for (int signal_number = 1; signal_number < _NSIG; signal_number++)
        if (sigismember(program_mask, signal_number) == 1)
            sigdelset(&wanted, signal_number);
    int64_t left_ns = end_ns - clock_now_ns();
    do {
        siginfo_t info;
        int signal_number = take_signal_cancellably(&wanted, &info, left_ns);
        if (signal_number > 0) {
            queue_again(signal_number, &info);
            if (interrupts(signal_number, restart))
                return false;
            signals_release(program_mask);
            signals_hold(NULL);
        }
    } while ((left_ns = end_ns - clock_now_ns()) > 0);
    return true;
}

void signals_note_pending(sigset_t *pending)
{
    sigemptyset(pending);
    sigpending(pending);
}

void signals_discard_new(const sigset_t *pending_before)
{
    int error = errno;
    int raised = error == EPIPE ? SIGPIPE : error == EFBIG ? SIGXFSZ : 0;
    if (raised && sigismember(pending_before, raised) == 0) {
        sigset_t only;
        sigemptyset(&only);
        sigaddset(&only, raised);
        take_signal(&only, NULL, 0);
    }
    errno = error;
}
