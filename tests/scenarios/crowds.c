/* Many waiting sockets, many threads, and networks that stop answering. */
#include "tests/support/scenario.h"

#include <sys/resource.h>

#define UNHURRIED "RETRY_DEADLINE=1m RETRY_RATE=unlimited RETRY_FAILOVER=off"

enum {
    SOCKETS = 200,
    THREADS = 20
};

static void expect_all_connect(const int *fds)
{
    listen_on("0.0.0.0", PORT);
    for (int i = 0; i < SOCKETS; i++)
        await_connection(fds[i], PORT);
}

SCENARIO(parked_sockets_can_outnumber_the_port_range, UNHURRIED)
{
    int fds[SOCKETS];
    set_sysctl("ipv4/ip_local_port_range", "40000 40049");
    for (int i = 0; i < SOCKETS; i++)
        fds[i] = begin_connect(text("127.0.0.%d", 2 + i % 20), PORT);
    expect_all_connect(fds);
}

SCENARIO(ports_bound_as_zero_are_held_while_parked, UNHURRIED)
{
    int fds[SOCKETS];
    int ports[SOCKETS];
    set_sysctl("ipv4/ip_local_port_range", "40000 40499");
    for (int i = 0; i < SOCKETS; i++) {
        fds[i] = socket_for(LOOPBACK, SOCK_STREAM | SOCK_NONBLOCK);
        bind_to(fds[i], LOOPBACK, 0);
        ports[i] = local_port(fds[i]);
        EXPECT_ERRNO(connect_to(fds[i], LOOPBACK, PORT), EINPROGRESS);
    }
    expect_all_connect(fds);
    for (int i = 0; i < SOCKETS; i++)
        EXPECT_EQ(local_port(fds[i]), ports[i]);
}

/* Connection tracking has seen the first attempts go by untranslated, and remembers their ports. */
SCENARIO(port_that_the_program_never_read_escapes_a_stale_nat_entry, "RETRY_DEADLINE=1m")
{
    require_parking();
    listen_on(LOOPBACK, OTHER_PORT);
    must_run("nft 'add table ip late; add chain ip late out { type nat hook output priority 0; };"
             "add rule ip late out tcp dport 9 redirect'");
    add_rule("input", "tcp dport 7000 reject");
    int fd = socket_for(LOOPBACK, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC);
    bind_to(fd, LOOPBACK, 0);
    EXPECT_ERRNO(connect_to(fd, LOOPBACK, PORT), EINPROGRESS);
    EXPECT_EQ(poll_one(fd, POLLOUT, 100), 0);
    must_run("nft add rule ip late out tcp dport 7000 redirect to :7001");
    await_connection(fd, PORT);
}

SCENARIO(silent_retry_is_cut_at_the_deadline, "RETRY_DEADLINE=300ms")
{
    require_parking();
    add_rule("input", "tcp dport 7000 numgen inc mod 1000000 >= 1 drop");
    EXPECT_EQ(await_outcome(begin_connect(LOOPBACK, PORT)), ECONNREFUSED);
    add_rule("input", "tcp dport 7001 numgen inc mod 1000000 >= 1 drop");
    EXPECT_ERRNO(dial(LOOPBACK, OTHER_PORT), ECONNREFUSED);
}

SCENARIO(silent_first_attempt_is_never_cut, "RETRY_DEADLINE=100ms")
{
    listen_on(LOOPBACK, PORT);
    treat_first(1, PORT, "drop");
    await_connection(begin_connect(LOOPBACK, PORT), PORT);
}

AFTERWARDS(silent_first_attempt_is_never_cut)
{
    EXPECT_ROW("connect", DESTINATION, "attempts=1 succeeded=1");
}

SCENARIO(highest_default_ttl_keeps_the_retries, "")
{
    const char *addresses[] = {LOOPBACK, "::1"};
    require_parking();
    set_sysctl("ipv4/ip_default_ttl", "255");
    set_sysctl("ipv6/conf/lo/hop_limit", "255");
    for (int i = 0; i < COUNT_OF(addresses); i++) {
        int fd = begin_connect(addresses[i], PORT + i);
        EXPECT_EQ(poll_one(fd, POLLOUT, 100), 0);
        int listener = listen_on(addresses[i], PORT + i);
        await_connection(fd, PORT + i);
        EXPECT_EQ(accept_all(listener), 1);
    }
}

static atomic_int idle_wakeups;

static void *idle_in_poll(void *unused)
{
    struct rusage before, after;
    MUST(getrusage(RUSAGE_THREAD, &before));
    MUST(poll(NULL, 0, 1000));
    MUST(getrusage(RUSAGE_THREAD, &after));
    idle_wakeups += (int)(after.ru_nvcsw - before.ru_nvcsw);
    return unused;
}

SCENARIO(idle_threads_do_not_all_wake_for_a_timer, UNHURRIED " RETRY_DELAY=5ms RETRY_BACKOFF=fixed")
{
    leave_out_if(UNDER_SANITIZER, "the checker's own locks put threads to sleep");
    pthread_t threads[THREADS];
    int fd = begin_connect(LOOPBACK, PORT);
    for (int i = 0; i < THREADS; i++)
        threads[i] = start_thread(idle_in_poll, NULL);
    for (int i = 0; i < 4; i++)
        EXPECT_EQ(poll_one(fd, POLLOUT, 250), 0);
    for (int i = 0; i < THREADS; i++)
        join_thread(threads[i]);
    /* Each would wake 200 times. */
    EXPECT_BETWEEN(idle_wakeups, THREADS, THREADS * 50LL);
}
