/* Each wait call drives a pending connect, and keeps its own count, time-out and signal mask. */
#include "tests/support/every_wrapper.h"
#include "tests/support/scenario.h"

#include <dlfcn.h>
#include <sys/select.h>

/* A 32-bit program with a 64-bit time_t calls other symbols. */
#define WIDE_TIME (sizeof(time_t) > sizeof(long))

/* One wait for descriptors to be writable, in terms that suit every call. */
struct wait {
    struct pollfd entries[3];
    int count;
    int timeout_ms;
    const sigset_t *mask;
};

typedef int wait_call(struct wait *wait);

static struct timespec *timespec_of(const struct wait *wait)
{
    static struct timespec timeout;
    timeout = (struct timespec){wait->timeout_ms / 1000, wait->timeout_ms % 1000 * 1000000L};
    return wait->timeout_ms < 0 ? NULL : &timeout;
}

static void *glibc_function(const char *name)
{
    leave_out_if(!ON_GLIBC, text("musl has no %s", name));
    return dlsym(RTLD_DEFAULT, name);
}

static int by_poll(struct wait *wait)
{
    return poll(wait->entries, wait->count, wait->timeout_ms);
}

static int by_ppoll(struct wait *wait)
{
    return ppoll(wait->entries, wait->count, timespec_of(wait), wait->mask);
}

static int by_poll_chk(struct wait *wait)
{
    int (*call)(struct pollfd *, nfds_t, int, size_t) = glibc_function("__poll_chk");
    return call(wait->entries, wait->count, wait->timeout_ms, sizeof wait->entries);
}

static int by_ppoll_chk(struct wait *wait)
{
    int (*call)(struct pollfd *, nfds_t, const struct timespec *, const sigset_t *, size_t) =
        glibc_function(WIDE_TIME ? "__ppoll64_chk" : "__ppoll_chk");
    return call(wait->entries, wait->count, timespec_of(wait), wait->mask, sizeof wait->entries);
}

static fd_set set_of(const struct wait *wait)
{
    fd_set set;
    FD_ZERO(&set);
    for (int i = 0; i < wait->count; i++)
        FD_SET(wait->entries[i].fd, &set);
    return set;
}

static int read_set(struct wait *wait, const fd_set *set, int ready)
{
    for (int i = 0; i < wait->count; i++)
        wait->entries[i].revents = FD_ISSET(wait->entries[i].fd, set) ? POLLOUT : 0;
    return ready;
}

static int by_select(struct wait *wait)
{
    fd_set set = set_of(wait);
    struct timeval timeout = {wait->timeout_ms / 1000, wait->timeout_ms % 1000 * 1000L};
    int ready = select(FD_SETSIZE, NULL, &set, NULL, wait->timeout_ms < 0 ? NULL : &timeout);
    return read_set(wait, &set, ready);
}

static int by_pselect(struct wait *wait)
{
    fd_set set = set_of(wait);
    return read_set(wait, &set,
                    pselect(FD_SETSIZE, NULL, &set, NULL, timespec_of(wait), wait->mask));
}

static struct epoll_event events[3];

static int epoll_of(const struct wait *wait)
{
    int epoll = new_epoll();
    for (int i = 0; i < wait->count; i++)
        MUST(epoll_ctl(epoll, EPOLL_CTL_ADD, wait->entries[i].fd,
                       &(struct epoll_event){EPOLLOUT, {.u32 = i}}));
    return epoll;
}

static int read_events(struct wait *wait, int ready)
{
    for (int i = 0; i < ready; i++)
        wait->entries[events[i].data.u32].revents = (short)events[i].events;
    return ready;
}

static int by_epoll_wait(struct wait *wait)
{
    return read_events(wait, epoll_wait(epoll_of(wait), events, 3, wait->timeout_ms));
}

static int by_epoll_pwait(struct wait *wait)
{
    return read_events(wait, epoll_pwait(epoll_of(wait), events, 3, wait->timeout_ms, wait->mask));
}

static int by_epoll_pwait2(struct wait *wait)
{
    int (*call)(int, struct epoll_event *, int, const struct timespec *, const sigset_t *) =
        glibc_function(WIDE_TIME ? "__epoll_pwait2_time64" : "epoll_pwait2");
    leave_out_if(running_under("qemu") || running_under("valgrind"), "no epoll_pwait2 here");
    return read_events(wait, call(epoll_of(wait), events, 3, timespec_of(wait), wait->mask));
}

static struct wait wait_for(int fd, int timeout_ms)
{
    return (struct wait){{{.fd = fd, .events = POLLOUT}}, .count = 1, .timeout_ms = timeout_ms};
}

static void expect_recovery(wait_call *call)
{
    int listener = listen_after_refusals(3, PORT);
    int fd = begin_connect(LOOPBACK, PORT);
    struct wait wait = wait_for(fd, -1);
    EXPECT_EQ(call(&wait), 1);
    EXPECT_EQ(wait.entries[0].revents, POLLOUT);
    EXPECT_EQ(peer_port(fd), PORT);
    EXPECT_EQ(accept_all(listener), 1);
}

static void expect_giving_up(wait_call *call)
{
    count_attempts(PORT);
    int fd = begin_connect(LOOPBACK, PORT);
    struct wait wait = wait_for(fd, PATIENCE_MS);
    EXPECT_EQ(call(&wait), 1);
    EXPECT_EQ(socket_error(fd), ECONNREFUSED);
    EXPECT_EQ(attempts_seen(PORT), 3);
}

static void expect_own_timeout(wait_call *call, int pending, int timeout_ms)
{
    struct wait wait = wait_for(pending, timeout_ms);
    long long start_ms = now_ms();
    EXPECT_EQ(call(&wait), 0);
    EXPECT_BETWEEN(ms_since(start_ms), timeout_ms, PATIENCE_MS);
    EXPECT_EQ(wait.entries[0].revents, 0);
}

static void expect_own_count(wait_call *call, int pending)
{
    int pair[2];
    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    struct wait wait = {
        {{pair[0], POLLOUT, 0}, {pending, POLLOUT, 0}, {pair[1], POLLOUT, 0}}, 3, -1, NULL};
    sleep_ms(250); /* so that an attempt is due */
    EXPECT_EQ(call(&wait), 2);
    EXPECT(wait.entries[0].revents && !wait.entries[1].revents && wait.entries[2].revents);
}

/* signal(7): no wait call is restarted, whatever the handler's flags. */
static void expect_interruption(wait_call *call, int pending, const sigset_t *mask)
{
    struct wait wait = wait_for(pending, -1);
    wait.mask = mask;
    start_alarms(50, SA_RESTART);
    EXPECT_ERRNO(call(&wait), EINTR);
    stop_alarms();
}

static void expect_own_ways(wait_call *call)
{
    int pending = begin_connect(LOOPBACK, PORT);
    expect_own_timeout(call, pending, 0);
    expect_own_timeout(call, pending, 120);
    expect_own_count(call, pending);
    expect_interruption(call, pending, NULL);
}

/* A signal that the mask blocks must not slip in between the pieces of a divided wait. */
static void expect_mask_blocks(wait_call *call, int pending, const sigset_t *alarm_only)
{
    struct wait wait = wait_for(pending, 200);
    wait.mask = alarm_only;
    start_alarms(10, 0);
    int caught_before = signals_caught;
    EXPECT_EQ(call(&wait), 0);
    EXPECT_BETWEEN(signals_caught - caught_before, 1, 3);
    stop_alarms();
}

static void expect_own_mask(wait_call *call)
{
    int pending = begin_connect(LOOPBACK, PORT);
    sigset_t none;
    sigemptyset(&none);
    sigset_t alarm_only = none;
    sigaddset(&alarm_only, SIGALRM);
    expect_mask_blocks(call, pending, &alarm_only);

    MUST(sigprocmask(SIG_BLOCK, &alarm_only, NULL));
    expect_interruption(call, pending, &none);
    MUST(sigprocmask(SIG_BLOCK, NULL, &alarm_only));
    EXPECT(sigismember(&alarm_only, SIGALRM));
}

#define WAIT_SCENARIO(call, claim, settings) \
    SCENARIO(call##_##claim, settings)       \
    {                                        \
        expect_##claim(by_##call);           \
    }

#define WAIT_SCENARIOS(call)                           \
    WAIT_SCENARIO(call, recovery, "")                  \
    WAIT_SCENARIO(call, giving_up, "RETRY_ATTEMPTS=3") \
    WAIT_SCENARIO(call, own_ways, "RETRY_DEADLINE=1h")

#define MASKED_WAIT_SCENARIOS(call) \
    WAIT_SCENARIOS(call)            \
    WAIT_SCENARIO(call, own_mask, "RETRY_DEADLINE=1h RETRY_BACKOFF=fixed")

WAIT_SCENARIOS(poll)
WAIT_SCENARIOS(poll_chk)
WAIT_SCENARIOS(select)
WAIT_SCENARIOS(epoll_wait)
MASKED_WAIT_SCENARIOS(ppoll)
MASKED_WAIT_SCENARIOS(ppoll_chk)
MASKED_WAIT_SCENARIOS(pselect)
MASKED_WAIT_SCENARIOS(epoll_pwait)
MASKED_WAIT_SCENARIOS(epoll_pwait2)

SCENARIO(select_reports_the_time_left, "")
{
    leave_out_if(!ON_GLIBC, "musl's select never writes the time-out");
    start_late_server(200);
    struct wait wait = wait_for(begin_connect(LOOPBACK, PORT), 0);
    fd_set set = set_of(&wait);
    struct timeval timeout = {.tv_sec = 50};
    long long start_ms = now_ms();
    EXPECT_EQ(select(FD_SETSIZE, NULL, &set, NULL, &timeout), 1);
    long long used_ms = 50000 - (timeout.tv_sec * 1000 + timeout.tv_usec / 1000);
    EXPECT_BETWEEN(used_ms, 1, ms_since(start_ms) + 2);

    wait = wait_for(begin_connect(LOOPBACK, OTHER_PORT), 0);
    set = set_of(&wait);
    timeout = (struct timeval){.tv_usec = 100000};
    EXPECT_EQ(select(FD_SETSIZE, NULL, &set, NULL, &timeout), 0);
    EXPECT(timeout.tv_sec == 0 && timeout.tv_usec == 0);
}

/* Perl does this. The kernel writes the read set first, so the write set is what remains. */
SCENARIO(select_takes_one_set_twice, "")
{
    listen_after_refusals(3, PORT);
    int fd = begin_connect(LOOPBACK, PORT);
    struct wait wait = wait_for(fd, -1);
    fd_set set = set_of(&wait);
    fd_set *volatile same_set = &set;
    EXPECT_EQ(select(fd + 1, &set, same_set, NULL, &(struct timeval){.tv_sec = 8}), 1);
    EXPECT(FD_ISSET(fd, &set));
    EXPECT_EQ(peer_port(fd), PORT);
}

SCENARIO(wait_on_other_things_drives_the_retries, "")
{
    int listener = listen_after_refusals(3, PORT);
    int fd = begin_connect(LOOPBACK, PORT);
    EXPECT_EQ(poll_one(listener, POLLIN, PATIENCE_MS), POLLIN);
    await_connection(fd, PORT);
}

SCENARIO(destination_that_was_healthy_is_retried_in_every_wait, "")
{
    require_parking();
    for (int i = 0; i < WRITABLE_WAIT_COUNT; i++) {
        in_case(writable_waits[i].name);
        listen_on(LOOPBACK, PORT + i);
        await_connection(begin_connect(LOOPBACK, PORT + i), PORT + i);
        refuse_first(2, PORT + i);
        int fd = begin_connect(LOOPBACK, PORT + i);
        EXPECT_EQ(writable_waits[i].wait(fd, PATIENCE_MS), 1);
        await_connection(fd, PORT + i);
        close(fd);
    }
}
