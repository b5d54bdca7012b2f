#include "shim/os/signals.h"

#include "shim/os/clock.h"
#include "shim/os/kernel.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel's own set, which is how libc's begins. */
typedef uint64_t signal_bits;
#define BIT(signal_number) (UINT64_C(1) << ((signal_number)-1))

/* Those that are sent to a process rather than a thread. */
#define MAIN_THREADS_SIGNALS                                                                 \
    (BIT(SIGHUP) | BIT(SIGINT) | BIT(SIGQUIT) | BIT(SIGTERM) | BIT(SIGUSR1) | BIT(SIGUSR2) | \
     BIT(SIGALRM) | BIT(SIGCHLD) | BIT(SIGWINCH))

#define SHORTEST_LOOK_NS (50 * MILLISECOND)
#define LONGEST_LOOK_NS (250 * MILLISECOND)
#define HANDLERS_HOLD_NS (50 * MILLISECOND)
#define YIELD_STEP_NS (200 * MICROSECOND)

enum {
    MAX_YIELD_STEPS = 500,
    SMALLEST_PAGE = 4096
};

static _Atomic unsigned crowd;
/* Since this thread asked for the handlers, the program has run on it, or a signal has come. */
static _Thread_local bool doubts_handlers;

void signals_note_crowd(unsigned dials)
{
    crowd = dials;
}

int64_t signals_look_interval_ns(void)
{
    return smaller(larger(2 * MILLISECOND * crowd, SHORTEST_LOOK_NS), LONGEST_LOOK_NS);
}

static signal_bits bits_of(const sigset_t *set)
{
    signal_bits bits;
    memcpy(&bits, set, sizeof bits);
    return bits;
}

static sigset_t set_of(signal_bits bits)
{
    sigset_t set;
    sigemptyset(&set);
    memcpy(&set, &bits, sizeof bits);
    return set;
}

/* The kernel kills a process that faults with the signal blocked. sigfillset spares libc's own. */
static signal_bits holdable(void)
{
    sigset_t all;
    sigfillset(&all);
    return bits_of(&all) & ~(BIT(SIGSEGV) | BIT(SIGBUS) | BIT(SIGFPE) | BIT(SIGILL) | BIT(SIGTRAP) |
                             BIT(SIGSYS) | BIT(SIGKILL) | BIT(SIGSTOP));
}

static bool is_main_thread(void)
{
    return syscall(SYS_gettid) == getpid();
}

static signal_bits pending_among(signal_bits wanted)
{
    sigset_t pending;
    signals_note_pending(&pending);
    return bits_of(&pending) & wanted;
}

struct thread_status {
    signal_bits own;    /* pending for the thread */
    signal_bits shared; /* pending for the process */
    signal_bits blocked;
};

static void take_status_line(void *context, struct span line)
{
    struct thread_status *status = context;
    uint64_t bits;
    if (proc_file_take_field(&line, "SigPnd:", 16, &bits))
        status->own = bits;
    else if (proc_file_take_field(&line, "ShdPnd:", 16, &bits))
        status->shared = bits;
    else if (proc_file_take_field(&line, "SigBlk:", 16, &bits))
        status->blocked |= bits;
    else if (span_take_prefix(&line, "State:\tZ"))
        status->blocked = ~(signal_bits)0;
}

/*
 * Which of the signals wait for this thread, once the main thread has had those meant for it.
 * sigpending cannot say: by the time it is asked again, it may show the main thread's next one.
 */
static signal_bits own_pending_among(signal_bits wanted)
{
    signal_bits pending = wanted ? pending_among(wanted) : 0;
    for (int step = 0; pending && step < MAX_YIELD_STEPS && !is_main_thread(); step++) {
        struct thread_status mains = {0};
        struct thread_status ours = {0};
        bool is_known = proc_file_each_line("/proc/thread-self/status", take_status_line, &ours) &&
                        proc_file_each_line("/proc/self/status", take_status_line, &mains);
        if (is_known && !(mains.shared & ~mains.blocked & wanted))
            return (ours.own | mains.shared) & wanted;
        kernel_sleep(YIELD_STEP_NS);
        pending = pending_among(wanted);
        if (!is_known)
            break;
    }
    return pending;
}

void signals_hold(sigset_t *program_mask)
{
    sigset_t held = set_of(holdable());
    sigprocmask(SIG_BLOCK, &held, program_mask);
    doubts_handlers |= !program_mask || (bits_of(&held) & ~bits_of(program_mask));
}

void signals_release(const sigset_t *program_mask)
{
    signal_bits held = holdable() & ~bits_of(program_mask);
    /* This hold was inside another. */
    if (!held)
        return;
    int saved_errno = errno;
    own_pending_among(held);
    sigprocmask(SIG_SETMASK, program_mask, NULL);
    errno = saved_errno;
}

int64_t signals_plan_sleep(const sigset_t *program_mask, sigset_t *sleep_mask)
{
    signal_bits blocked = bits_of(program_mask);
    signal_bits deferred = is_main_thread() ? 0 : MAIN_THREADS_SIGNALS & ~blocked;
    if (deferred)
        deferred &= ~own_pending_among(holdable() & ~blocked);
    *sleep_mask = set_of(blocked | deferred);
    return deferred ? signals_look_interval_ns() : UNLIMITED;
}

struct handlers {
    signal_bits interrupting;
    signal_bits restarting;
};

static struct handlers ask_for_handlers(void)
{
    struct handlers handlers = {0};
    for (signal_bits left = holdable(); left; left &= left - 1) {
        struct sigaction action;
        int number = __builtin_ffsll((long long)left);
        if (sigaction(number, NULL, &action) != 0 || action.sa_handler == SIG_DFL ||
            action.sa_handler == SIG_IGN)
            continue;
        *(action.sa_flags & SA_RESTART ? &handlers.restarting : &handlers.interrupting) |=
            BIT(number);
    }
    return handlers;
}

/* Asking takes a system call for each signal, so those who only sleep on share a recent answer. */
static struct handlers handlers_among(signal_bits wanted, enum restart restart)
{
    static _Atomic signal_bits interrupting, restarting;
    static _Atomic int64_t good_until; /* by the stopwatch */
    struct handlers all = {interrupting, restarting};
    if (doubts_handlers || stopwatch_start() >= good_until) {
        all = ask_for_handlers();
        interrupting = all.interrupting;
        restarting = all.restarting;
        good_until = stopwatch_start() + HANDLERS_HOLD_NS;
        doubts_handlers = false;
    }
    if (restart == RESTART_NEVER)
        return (struct handlers){(all.interrupting | all.restarting) & wanted, 0};
    return (struct handlers){all.interrupting & wanted, all.restarting & wanted};
}

static long poll_cancellably(struct pollfd *awaited, int64_t timeout_ns, signal_bits mask)
{
    struct kernel_timespec timeout = kernel_timespec_from(timeout_ns);
    int cancel_type;
    /* NOLINTNEXTLINE(cert-pos47-c): it spans one system call, as in libc's own wrappers. */
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &cancel_type);
    long ready = syscall(SYS_ppoll, awaited, 1UL, &timeout, &mask, sizeof mask);
    pthread_setcanceltype(cancel_type, &cancel_type);
    return ready;
}

/* False, with the signal still pending, if its handler would interrupt the call. */
static bool let_pending_run(const sigset_t *program_mask, enum restart restart)
{
    signal_bits blocked = bits_of(program_mask);
    signal_bits wanted = holdable() & ~blocked;
    signal_bits pending = own_pending_among(wanted);
    if (!pending)
        return true;
    doubts_handlers = true;
    struct handlers handlers = handlers_among(pending, restart);
    if (handlers.interrupting)
        return false;
    /* A handler may jump away, and keep the mask that it ran under. */
    sigset_t others = set_of(blocked | (wanted & ~pending));
    signals_release(handlers.restarting ? program_mask : &others);
    signals_hold(NULL);
    return true;
}

/*
 * ppoll fails alike for every handler, so it must not admit both kinds at once. Where a program has
 * both, those that restart wait for the next look.
 */
bool signals_await(struct pollfd awaited, int64_t end_ns, const sigset_t *program_mask,
                   enum restart restart)
{
    signal_bits blocked = bits_of(program_mask);
    signal_bits wanted = holdable() & ~blocked;
    if (end_ns == 0 && !pending_among(wanted))
        return true;
    struct handlers handlers = handlers_among(wanted, restart);
    signal_bits deferred = is_main_thread() ? 0 : MAIN_THREADS_SIGNALS & wanted;
    bool admits_interruption = handlers.interrupting & ~deferred;
    deferred |= admits_interruption ? handlers.restarting : 0;

    for (bool has_ended = false;;) {
        if (!let_pending_run(program_mask, restart))
            return false;
        if (has_ended)
            return true;
        int64_t left_ns = end_ns - clock_now_ns();
        long ready = poll_cancellably(
            &awaited, deferred ? smaller(left_ns, signals_look_interval_ns()) : left_ns,
            blocked | deferred);
        doubts_handlers |= ready < 0;
        /* The handler that has run may be one that another thread has just set. */
        if (ready < 0 &&
            (admits_interruption || (handlers_among(wanted, restart).interrupting & ~deferred)))
            return false;
        has_ended = ready > 0 || clock_now_ns() >= end_ns;
    }
}

void signals_note_pending(sigset_t *pending)
{
    sigemptyset(pending);
    sigpending(pending);
}

void signals_discard_new(const sigset_t *pending_before)
{
    int error = errno;
    signal_bits raised = error == EPIPE ? BIT(SIGPIPE) : error == EFBIG ? BIT(SIGXFSZ) : 0;
    if (raised & ~bits_of(pending_before))
        syscall(SYS_rt_sigtimedwait, &raised, NULL, &(struct kernel_timespec){0}, sizeof raised);
    errno = error;
}

/* rt_sigprocmask reads its set before it refuses the request, and any host's filter allows it. */
bool memory_is_readable(const void *start, size_t size)
{
    int saved_errno = errno;
    uintptr_t first = (uintptr_t)start;
    uintptr_t last = first + size - 1;
    bool is_readable = size == 0 || (first >= SMALLEST_PAGE && last >= first);
    for (uintptr_t page = first / SMALLEST_PAGE;
         size > 0 && is_readable && page <= last / SMALLEST_PAGE; page++) {
        uintptr_t word = page == first / SMALLEST_PAGE ? first - first % sizeof(signal_bits)
                                                       : page * SMALLEST_PAGE;
        is_readable = syscall(SYS_rt_sigprocmask, -1, word, NULL, sizeof(signal_bits)) == 0 ||
                      errno != EFAULT;
    }
    errno = saved_errno;
    return is_readable;
}
