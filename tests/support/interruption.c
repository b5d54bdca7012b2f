#include "tests/support/interruption.h"

#include "tests/support/clock.h"

#include <dirent.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>

atomic_int signals_caught;

static void count_signal(int number)
{
    (void)number;
    signals_caught++;
}

void catch_signal(int number, int flags)
{
    MUST(sigaction(number, &(struct sigaction){.sa_handler = count_signal, .sa_flags = flags},
                   NULL));
}

static void set_alarm_period(int period_ms)
{
    struct timeval period = {period_ms / 1000, period_ms % 1000 * 1000L};
    MUST(setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL));
}

void start_alarms(int period_ms, int flags)
{
    catch_signal(SIGALRM, flags);
    set_alarm_period(period_ms);
}

void stop_alarms(void)
{
    set_alarm_period(0);
}

pthread_t start_thread(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    EXPECT_EQ(pthread_create(&thread, NULL, run, argument), 0);
    return thread;
}

void *join_thread(pthread_t thread)
{
    void *result;
    EXPECT_EQ(pthread_join(thread, &result), 0);
    return result;
}

static int threads_awake(void)
{
    DIR *tasks = opendir("/proc/self/task");
    EXPECT(tasks);
    int count = 0;
    for (const struct dirent *task; (task = readdir(tasks));)
        if (task->d_name[0] != '.')
            count += !strstr(read_file(text("/proc/self/task/%s/stat", task->d_name)), ") S ");
    closedir(tasks);
    return count;
}

void await_sleeping_threads(void)
{
    AWAIT(threads_awake() <= 1);
}
