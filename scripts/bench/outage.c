/* Measurements that need a server to be away for a while. */
#include "scripts/bench/commands.h"
#include "scripts/bench/launch.h"
#include "scripts/bench/samples.h"
#include "tests/support/clock.h"
#include "tests/support/sockets.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <unistd.h>

enum {
    /* Long enough for the backstops to be put off, and within the default deadline. */
    STORM_OUTAGE_MS = 8000,
    EVENTS_IN_A_WAIT = 256,
    MAX_WAITING_THREADS = 1000,
    /* Twice curl's longest back-off after these outages. */
    LONGEST_RECOVERY_MS = 16000
};

static void answer_http(int fd)
{
    static const char response[] = "HTTP/1.0 204 No Content\r\n\r\n";
    char request[1024];
    if (read(fd, request, sizeof request) > 0)
        MUST(write(fd, response, sizeof response - 1));
    close(fd);
}

void measure_recovery(char **operands)
{
    struct command client = command_from(operands[2]);
    pid_t pid = command_start(&client);
    sleep_ms((int)number_from(operands[1]));
    int listener = listen_on("0.0.0.0", (int)number_from(operands[0]));
    double return_ns = nanoseconds_by(CLOCK_MONOTONIC);
    EXPECT(poll_one(listener, POLLIN, LONGEST_RECOVERY_MS));
    printf("%.2f\n", (nanoseconds_by(CLOCK_MONOTONIC) - return_ns) / 1e6);
    answer_http(accept_one(listener));
    command_finish(&client, pid);
}

static double cpu_ms(void)
{
    return nanoseconds_by(CLOCK_PROCESS_CPUTIME_ID) / 1e6;
}

static void *dial_in_vain(void *address)
{
    EXPECT_ERRNO(dial(address, PORT), ECONNREFUSED);
    return NULL;
}

void measure_idle(char **operands)
{
    static pthread_t others[MAX_WAITING_THREADS];
    long count = number_from(operands[1]) - 1;
    EXPECT(count < MAX_WAITING_THREADS);
    double start_cpu_ms = cpu_ms();
    long long start_ms = now_ms();
    for (long i = 0; i < count; i++)
        EXPECT_EQ(pthread_create(&others[i], NULL, dial_in_vain, operands[0]), 0);
    dial_in_vain(operands[0]);
    for (long i = 0; i < count; i++)
        pthread_join(others[i], NULL);
    printf("%lld\t%.2f\n", ms_since(start_ms), cpu_ms() - start_cpu_ms);
}

static int begin_connects(long sockets)
{
    int epoll_fd = MUST(epoll_create1(0));
    for (long i = 0; i < sockets; i++) {
        int fd = begin_connect(LOOPBACK, PORT);
        struct epoll_event event = {EPOLLOUT | EPOLLONESHOT, {.fd = fd}};
        MUST(epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event));
    }
    return epoll_fd;
}

static int count_connections(int epoll_fd, int timeout_ms)
{
    struct epoll_event events[EVENTS_IN_A_WAIT];
    int ready = MUST(epoll_wait(epoll_fd, events, EVENTS_IN_A_WAIT, timeout_ms));
    for (int i = 0; i < ready; i++)
        EXPECT_EQ(socket_error(events[i].data.fd), 0);
    return ready;
}

void measure_storm(char **operands)
{
    long sockets = number_from(operands[0]);
    double start_cpu_ms = cpu_ms();
    int epoll_fd = begin_connects(sockets);
    double pending_cpu_ms = cpu_ms();
    long long start_ms = now_ms();
    for (long long left_ms; (left_ms = STORM_OUTAGE_MS - ms_since(start_ms)) > 0;)
        EXPECT_EQ(count_connections(epoll_fd, (int)left_ms), 0);
    printf("%d\t%.2f\t%.2f\t", STORM_OUTAGE_MS, cpu_ms() - pending_cpu_ms, cpu_ms() - start_cpu_ms);
    MUST(listen(listen_on(LOOPBACK, PORT), (int)sockets));
    for (long left = sockets, ready; left > 0; left -= ready)
        EXPECT((ready = count_connections(epoll_fd, PATIENCE_MS)));
    printf("%.2f\n", (cpu_ms() - start_cpu_ms) * 1e3 / (double)sockets);
}
