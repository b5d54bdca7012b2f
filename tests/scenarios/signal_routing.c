/* Retries change neither which thread gets a signal, nor the order in which signals come. */
#include "tests/support/scenario.h"

#include <setjmp.h>
#include <sys/syscall.h>

#define ENDLESS "RETRY_DEADLINE=1h RETRY_LOG_LEVEL=off"

enum {
    SIGNALS = 100,
    THREADS = 8
};

static atomic_int *handled;
static atomic_int handled_elsewhere;

static void note_thread(int number)
{
    (void)number;
    handled_elsewhere += syscall(SYS_gettid) != getpid();
    ++*handled;
}

static void *retry_for_ever(void *blocks)
{
    if (blocks)
        dial(LOOPBACK, PORT);
    else
        poll_one(begin_connect(LOOPBACK, PORT), POLLOUT, -1);
    /* The process's exit ends the connects too. */
    EXPECT(*handled >= SIGNALS);
    return NULL;
}

/* One at a time, since the kernel itself looks elsewhere while the main thread has one pending. */
static void signal_parent(void *unused)
{
    (void)unused;
    for (int sent = 1;; sent++) {
        sleep_ms(5);
        MUST(kill(getppid(), SIGTERM));
        AWAIT(*handled == sent);
    }
}

SCENARIO(process_signals_stay_with_the_main_thread, ENDLESS " RETRY_RATE=unlimited")
{
    leave_out_if(UNDER_TSAN, "it delivers signals itself");
    require_parking();
    handled = shared_memory(sizeof *handled);
    /* A handler that is slow to return must not have the next one blocked. */
    MUST(sigaction(SIGTERM, &(struct sigaction){.sa_handler = note_thread, .sa_flags = SA_NODEFER},
                   NULL));
    for (int i = 0; i < THREADS; i++)
        start_thread(retry_for_ever, i % 2 ? handled : NULL);
    await_sleeping_threads();
    pid_t sender = start_fixture(signal_parent, NULL);
    while (*handled < SIGNALS)
        pause();
    stop_fixture(sender);
    EXPECT_EQ(handled_elsewhere, 0);
}

static void *expect_interruption(void *blocks)
{
    if (blocks)
        EXPECT_ERRNO(dial(LOOPBACK, PORT), EINTR);
    else
        EXPECT_ERRNO(poll(&(struct pollfd){begin_connect(LOOPBACK, PORT), POLLOUT, 0}, 1, -1),
                     EINTR);
    return NULL;
}

SCENARIO(signal_for_a_retrying_thread_interrupts_it, ENDLESS " RETRY_DELAY=1h")
{
    const int numbers[] = {SIGUSR1, SIGRTMIN + 1};
    require_parking();
    for (int i = 0; i < 2 * COUNT_OF(numbers); i++) {
        catch_signal(numbers[i / 2], 0);
        pthread_t thread = start_thread(expect_interruption, i % 2 ? &signals_caught : NULL);
        sleep_ms(100);
        await_sleeping_threads();
        pthread_kill(thread, numbers[i / 2]);
        join_thread(thread);
        EXPECT_EQ(signals_caught, i + 1);
    }
}

static atomic_int next_value;

static void expect_next_value(int number, siginfo_t *info, void *context)
{
    (void)number;
    (void)context;
    next_value = info->si_value.sival_int == next_value ? next_value + 1 : -1;
}

static void queue_values(void *unused)
{
    (void)unused;
    await_refusal();
    for (int value = 0; value < SIGNALS; value++) {
        MUST(sigqueue(getppid(), SIGRTMIN + 1, (union sigval){.sival_int = value}));
        sleep_ms(value % 10 == 0);
    }
    listen_on(LOOPBACK, PORT);
    pause();
}

static void expect_values_in_order(void)
{
    leave_out_if(UNDER_TSAN, "it delivers signals itself");
    struct sigaction action = {.sa_sigaction = expect_next_value,
                               .sa_flags = SA_SIGINFO | SA_RESTART};
    MUST(sigaction(SIGRTMIN + 1, &action, NULL));
    start_fixture(queue_values, NULL);
    MUST(dial(LOOPBACK, PORT));
    EXPECT_EQ(next_value, SIGNALS);
}

SCENARIO(real_time_signals_keep_their_order, ENDLESS)
{
    expect_values_in_order();
}

SCENARIO(restarting_handler_restarts_beside_one_that_would_not, ENDLESS)
{
    catch_signal(SIGUSR1, 0);
    expect_values_in_order();
}

static jmp_buf escape;

static void jump_away(int number)
{
    (void)number;
    longjmp(escape, 1);
}

SCENARIO(handler_that_jumps_away_runs_under_the_programs_mask, ENDLESS)
{
    leave_out_if(UNDER_TSAN, "it delivers signals itself");
    catch_signal(SIGUSR1, 0);
    MUST(sigaction(SIGALRM, &(struct sigaction){.sa_handler = jump_away, .sa_flags = SA_RESTART},
                   NULL));
    if (setjmp(escape) == 0) {
        ualarm(50000, 0);
        dial(LOOPBACK, PORT);
        FAIL("the connect ended");
    }
    sigset_t mask;
    sigprocmask(SIG_SETMASK, NULL, &mask);
    EXPECT(sigismember(&mask, SIGALRM) && !sigismember(&mask, SIGUSR1));
}

static void *set_handler_and_signal(void *thread)
{
    await_refusal();
    sleep_ms(100);
    catch_signal(SIGUSR1, 0);
    pthread_kill(*(pthread_t *)thread, SIGUSR1);
    return NULL;
}

static void *dial_until_signalled(void *unused)
{
    pthread_t self = pthread_self();
    pthread_t sender = start_thread(set_handler_and_signal, &self);
    EXPECT_ERRNO(dial(LOOPBACK, PORT), EINTR);
    join_thread(sender);
    return unused;
}

SCENARIO(handler_that_another_thread_has_just_set_interrupts, "RETRY_DEADLINE=5s")
{
    dial_until_signalled(NULL);
}

SCENARIO(handler_that_is_new_interrupts_a_thread_that_deferred_it, "RETRY_DEADLINE=5s")
{
    join_thread(start_thread(dial_until_signalled, NULL));
}
