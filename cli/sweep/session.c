#include "cli/sweep/session.h"

#include "cli/common/message.h"
#include "cli/common/procfs.h"
#include "cli/supervise/caller.h"

#include <dirent.h>
#include <linux/futex.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

/* Once a peer has given its answer, a shorter wait is polling, and a longer one is for ever. */
enum {
    SHORTEST_TIMEOUT_S = 1,
    LONGEST_TIMEOUT_S = 300,
    ENDLESS_S = 365 * 24 * 3600,
    NO_TIMEOUT = -1,
    FIRST_WALL_CLOCK_S = 1000000000
};

static const struct timed_call {
    long number;
    int argument;
    bool is_in_ms; /* or else it points to a structure that begins with the seconds */
} timed_calls[] = {
#ifdef SYS_poll
    {SYS_poll, 2, true},
    {SYS_epoll_wait, 3, true},
    {SYS_select, 4, false},
#endif
#ifdef SYS_epoll_pwait2
    {SYS_epoll_pwait2, 3, false},
#endif
    {SYS_ppoll, 2, false},
    {SYS_epoll_pwait, 3, true},
    {SYS_pselect6, 4, false},
    {SYS_nanosleep, 0, false},
    {SYS_clock_nanosleep, 2, false},
    {SYS_futex, 3, false},
    {SYS_rt_sigtimedwait, 2, false},
};

/* The next entry that is a number, or -1 once it has closed the listing. */
static int next_number(DIR *listing)
{
    if (!listing)
        return -1;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (ascii_is_digit(entry->d_name[0]))
            return (int)strtol(entry->d_name, NULL, 10);
    closedir(listing);
    return -1;
}

static bool has_status(pid_t pid, const char *pattern)
{
    char *line = proc_find(pid, "status", '\n', pattern);
    bool is_found = line != NULL;
    free(line);
    return is_found;
}

static pid_t next_member(DIR *processes, pid_t session)
{
    pid_t pid;
    do
        pid = next_number(processes);
    while (pid > 0 && (getsid(pid) != session || has_status(pid, "State:?Z*")));
    return pid;
}

bool session_signal(pid_t session, int number)
{
    bool has_members = false;
    DIR *processes = opendir("/proc");
    for (pid_t pid; (pid = next_member(processes, session)) > 0;)
        has_members |= kill(pid, number) == 0;
    return has_members;
}

/* `line` is from /proc/PID/syscall: the number of the call that blocks, and its arguments. */
static long timeout_s_of_call(pid_t thread, char *line)
{
    long number = strtol(line, &line, 10);
    uint64_t arguments[6];
    for (size_t i = 0; i < 6; i++)
        arguments[i] = strtoull(line, &line, 16);
    const struct timed_call *call = timed_calls;
    while (call->number != number)
        if (++call == timed_calls + sizeof timed_calls / sizeof *timed_calls)
            return NO_TIMEOUT;
    uint64_t argument = arguments[call->argument];
    if (call->is_in_ms)
        return (int)argument < 0 ? NO_TIMEOUT : (int)argument / 1000;
    long seconds;
    if (caller_read(thread, argument, &seconds, sizeof seconds) != sizeof seconds)
        return NO_TIMEOUT;
    if ((number == SYS_clock_nanosleep && (arguments[1] & TIMER_ABSTIME)) ||
        (number == SYS_futex && (arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET)) {
        struct timespec now;
        clock_gettime(seconds >= FIRST_WALL_CLOCK_S ? CLOCK_REALTIME : CLOCK_MONOTONIC, &now);
        return (long)larger(seconds - now.tv_sec, 0);
    }
    return seconds;
}

static bool counts_as_timeout(long seconds, bool peer_is_silent)
{
    return peer_is_silent ? seconds != NO_TIMEOUT && seconds < ENDLESS_S
                          : seconds >= SHORTEST_TIMEOUT_S && seconds <= LONGEST_TIMEOUT_S;
}

static bool has_option(int fd, int level, int name)
{
    static const struct timeval unset;
    struct timeval value = unset;
    return getsockopt(fd, level, name, &value, &(socklen_t){sizeof value}) == 0 &&
           memcmp(&value, &unset, sizeof value) != 0;
}

/* Keepalive is a time-out, if a long one, and it is the one that git and libpq rely on. */
static bool descriptor_has_timeout(int fd, bool peer_is_silent)
{
    struct itimerspec timer;
    if (timerfd_gettime(fd, &timer) == 0)
        return (timer.it_value.tv_sec > 0 || timer.it_value.tv_nsec > 0) &&
               counts_as_timeout((long)timer.it_value.tv_sec, peer_is_silent);
    return peer_is_silent && !has_option(fd, SOL_SOCKET, SO_ACCEPTCONN) &&
           (has_option(fd, SOL_SOCKET, SO_RCVTIMEO) || has_option(fd, SOL_SOCKET, SO_KEEPALIVE) ||
            has_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT));
}

static bool process_has_timeout(pid_t pid, bool peer_is_silent)
{
    /* An alarm cannot be seen from outside, but its handler can. */
    char *caught = proc_find(pid, "status", '\n', "SigCgt:*");
    bool has_timeout =
        caught && strtoull(caught + strlen("SigCgt:"), NULL, 16) >> (SIGALRM - 1) & 1;
    free(caught);
    DIR *descriptors = opendir(proc_path(pid, "fd").string);
    for (int theirs; (theirs = next_number(descriptors)) >= 0;) {
        int fd = caller_borrow(pid, theirs);
        if (fd >= 0) {
            has_timeout |= descriptor_has_timeout(fd, peer_is_silent);
            close(fd);
        }
    }
    return has_timeout;
}

bool session_is_within_timeout(pid_t session, bool peer_is_silent)
{
    bool has_timeout = false;
    bool is_busy = false;
    DIR *processes = opendir("/proc");
    for (pid_t pid; (pid = next_member(processes, session)) > 0;) {
        has_timeout |= process_has_timeout(pid, peer_is_silent);
        DIR *threads = opendir(proc_path(pid, "task").string);
        for (pid_t thread; (thread = next_number(threads)) > 0;) {
            char *call = proc_find(thread, "syscall", '\n', "*");
            /* What we may not look at gets the benefit of the doubt, if it has cause to wait. */
            if (!call)
                has_timeout |= peer_is_silent;
            else if (strcmp(call, "running") == 0)
                is_busy = true;
            else
                has_timeout |= counts_as_timeout(timeout_s_of_call(thread, call), peer_is_silent);
            free(call);
        }
    }
    return has_timeout && !is_busy;
}
