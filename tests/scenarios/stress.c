/*
 * Threads connect, wait, close, dup and fork at random while servers come and go. Set STRESS_SEED
 * for other choices; the threads' interleaving varies by itself.
 */
#include "tests/support/scenario.h"

#include <sys/select.h>
#include <sys/syscall.h>

enum {
    THREAD_COUNT = 6,
    ROUNDS = 150,
    PORT_COUNT = 3
};

static atomic_int connections;
static atomic_int refusals;

static unsigned seed(void)
{
    const char *chosen = getenv("STRESS_SEED");
    return chosen ? (unsigned)strtoul(chosen, NULL, 10) : 1;
}

static int draw(unsigned *state, int choices)
{
    return rand_r(state) % choices;
}

static void come_and_go(void *unused)
{
    (void)unused;
    unsigned state = seed();
    int listeners[PORT_COUNT] = {0};
    for (;;) {
        int i = draw(&state, PORT_COUNT);
        if (listeners[i]) {
            close(listeners[i]);
            listeners[i] = 0;
        } else if (draw(&state, 2)) {
            listeners[i] = listen_on(LOOPBACK, PORT + i);
        }
        sleep_ms(draw(&state, 12));
    }
}

static bool writable_by_select(int fd, int timeout_ms)
{
    fd_set set;
    FD_ZERO(&set);
    FD_SET(fd, &set);
    struct timeval timeout = {timeout_ms / 1000, timeout_ms % 1000 * 1000L};
    return MUST(select(fd + 1, NULL, &set, NULL, &timeout)) > 0;
}

static bool writable_by_epoll(int fd, uint32_t mode, int timeout_ms)
{
    int epoll = epoll_watching(fd, EPOLLOUT | mode);
    uint32_t events = next_events(epoll, timeout_ms);
    close(epoll);
    return events != 0;
}

static bool becomes_writable(unsigned *state, int fd, int timeout_ms)
{
    static const uint32_t modes[] = {0, EPOLLET, EPOLLONESHOT};
    int way = draw(state, COUNT_OF(modes) + 2);
    if (way < COUNT_OF(modes))
        return writable_by_epoll(fd, modes[way], timeout_ms);
    return way % 2 ? writable_by_select(fd, timeout_ms) : poll_one(fd, POLLOUT, timeout_ms) != 0;
}

/* A server that leaves resets the connections that it had not accepted. */
static void expect_true_outcome(int fd, int port, int error)
{
    if (error == ECONNREFUSED) {
        refusals++;
        EXPECT_EQ(peer_port(fd), -1);
    } else if (error != ECONNRESET) {
        EXPECT_EQ(error, 0);
        EXPECT(peer_port(fd) == port || socket_error(fd) == ECONNRESET);
        connections++;
    }
}

static void fork_and_wait_there(void)
{
    pid_t child = MUST(fork());
    if (child == 0) {
        poll(NULL, 0, 5);
        syscall(SYS_exit_group, 0);
    }
    expect_child_succeeds(child);
}

/* An idle socket takes the number over while a retry is still scheduled for it. */
static void replace_with_bystander(int fd)
{
    int bystander = socket_for(LOOPBACK, SOCK_STREAM);
    MUST(dup2(bystander, fd));
    close(bystander);
    poll(NULL, 0, 8);
    EXPECT_EQ(local_port(fd), 0);
    EXPECT_EQ(socket_error(fd), 0);
    EXPECT_EQ(get_option(fd, IPPROTO_IP, IP_MINTTL), 0);
}

static int move_to_duplicate(int fd)
{
    int copy = MUST(dup(fd));
    close(fd);
    return copy;
}

static void connect_without_blocking(unsigned *state, int port)
{
    int fd = begin_connect(LOOPBACK, port);
    if (draw(state, 4) == 0)
        fd = move_to_duplicate(fd);
    if (draw(state, 16) == 0)
        fork_and_wait_there();

    if (draw(state, 4) == 0) {
        replace_with_bystander(fd);
    } else if (draw(state, 4) == 0) {
        if (becomes_writable(state, fd, draw(state, 5)))
            expect_true_outcome(fd, port, socket_error(fd));
    } else {
        EXPECT(becomes_writable(state, fd, PATIENCE_MS));
        expect_true_outcome(fd, port, socket_error(fd));
    }
    close(fd);
}

static void connect_blocking(int port)
{
    int fd = socket_for(LOOPBACK, SOCK_STREAM);
    expect_true_outcome(fd, port, connect_to(fd, LOOPBACK, port) == 0 ? 0 : errno);
    close(fd);
}

static void *work(void *state)
{
    for (int round = 0; round < ROUNDS; round++) {
        int port = PORT + draw(state, PORT_COUNT);
        if (draw(state, 5) == 0)
            connect_blocking(port);
        else
            connect_without_blocking(state, port);
    }
    return NULL;
}

SCENARIO(threads_connect_close_dup_and_fork_while_servers_come_and_go,
         "RETRY_ATTEMPTS=8 RETRY_DELAY=1ms RETRY_MAX_DELAY=5ms RETRY_BREAKER=off "
         "RETRY_RATE=unlimited RETRY_LOG_LEVEL=off")
{
    in_case(text("STRESS_SEED=%u", seed()));
    start_fixture(come_and_go, NULL);
    unsigned states[THREAD_COUNT];
    pthread_t threads[THREAD_COUNT];
    for (int i = 0; i < THREAD_COUNT; i++) {
        states[i] = seed() * THREAD_COUNT + i;
        threads[i] = start_thread(work, &states[i]);
    }
    for (int i = 0; i < THREAD_COUNT; i++)
        join_thread(threads[i]);
    EXPECT(connections > 0 && refusals > 0);
}

AFTERWARDS(threads_connect_close_dup_and_fork_while_servers_come_and_go)
{
    EXPECT_ROW("connect", NULL, text("calls=%d recovered>0 abandoned>0", THREAD_COUNT * ROUNDS));
}
