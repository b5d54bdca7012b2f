/* A socket goes away during its back-off, and the number passes to something else. */
#include "tests/support/scenario.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>

#define ONE_BACK_OFF "RETRY_BACKOFF=fixed RETRY_DELAY=200ms RETRY_DEADLINE=1h"

static void by_raw_close(int fd)
{
    MUST(syscall(SYS_close, fd));
}

static void by_fclose(int fd)
{
    FILE *stream = fdopen(fd, "r");
    EXPECT(stream);
    EXPECT_EQ(fclose(stream), 0);
}

static void by_close_range(int fd)
{
    MUST(syscall(SYS_close_range, fd, fd, 0));
}

static const struct way {
    const char *name;
    void (*close)(int fd);
} ways[] = {{"raw close", by_raw_close},
            {"fclose", by_fclose},
            {"close_range", by_close_range},
            {"dup2", NULL}};

/* The heir is a fresh socket, on which a stray connect, disconnect or option would all show. */
static void replace_socket(int fd, const struct way *way)
{
    in_case(way->name);
    int heir = socket_for(LOOPBACK, SOCK_STREAM);
    if (way->close) {
        way->close(fd);
        EXPECT_EQ(syscall(SYS_fcntl, heir, F_DUPFD, fd), fd);
    } else {
        MUST(dup2(heir, fd));
    }
    MUST(close(heir));
}

static void expect_untouched(int fd)
{
    EXPECT_EQ(local_port(fd), 0);
    EXPECT_EQ(socket_error(fd), 0);
    EXPECT(running_under("qemu") || get_option(fd, IPPROTO_IP, IP_MINTTL) == 0);
    EXPECT_EQ(get_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT), 0);
    EXPECT_EQ(fcntl(fd, F_GETFL) & O_NONBLOCK, 0);
    EXPECT_EQ(poll_one(fd, POLLOUT, 0), POLLOUT | POLLHUP);
}

SCENARIO(heir_to_a_pending_sockets_number_is_untouched, ONE_BACK_OFF)
{
    int fds[COUNT_OF(ways)];
    for (int i = 0; i < COUNT_OF(ways); i++) {
        fds[i] = begin_connect(LOOPBACK, PORT);
        replace_socket(fds[i], &ways[i]);
    }
    int listener = listen_on(LOOPBACK, PORT);
    MUST(poll(NULL, 0, 500));
    for (int i = 0; i < COUNT_OF(ways); i++)
        expect_untouched(fds[i]);
    EXPECT_EQ(accept_all(listener), 0);
}

static void *connect_in_vain(void *fd)
{
    EXPECT_EQ(connect_to(*(int *)fd, LOOPBACK, PORT), -1);
    return NULL;
}

SCENARIO(heir_to_a_blocking_sockets_number_is_untouched, ONE_BACK_OFF)
{
    leave_out_if(UNDER_TSAN, "it reports the race on the descriptor, which is the point here");
    for (int i = 0; i < COUNT_OF(ways); i++) {
        int fd = socket_for(LOOPBACK, SOCK_STREAM);
        int failures = kernel_count("Tcp", "AttemptFails");
        pthread_t thread = start_thread(connect_in_vain, &fd);
        AWAIT(kernel_count("Tcp", "AttemptFails") > failures);
        await_sleeping_threads();
        replace_socket(fd, &ways[i]);
        join_thread(thread);
        expect_untouched(fd);
    }
}

/* A first attempt to a destination that has been healthy is known by its peer, not its inode. */
SCENARIO(heir_to_a_trusted_first_attempts_number_is_untouched, "RETRY_DEADLINE=1h")
{
    int listener = listen_on(LOOPBACK, PORT);
    await_connection(begin_connect(LOOPBACK, PORT), PORT);
    accept_all(listener);
    int fd = begin_connect(LOOPBACK, PORT);
    MUST(syscall(SYS_close, fd));
    struct address elsewhere = address_of(LOOPBACK, OTHER_PORT);
    EXPECT_EQ(syscall(SYS_socket, AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), fd);
    EXPECT_ERRNO(syscall(SYS_connect, fd, &elsewhere, elsewhere.size), EINPROGRESS);
    EXPECT_EQ(await_outcome(fd), ECONNREFUSED);
    EXPECT_EQ(accept_all(listener), 1);
}

static void *receive_in_vain(void *fd)
{
    EXPECT_ERRNO(recv(*(int *)fd, (char[1]){0}, 1, 0), EBADF);
    return NULL;
}

SCENARIO(reader_of_a_closed_socket_leaves_the_heir_its_bytes, "RETRY_DEADLINE=1h")
{
    start_server((struct server_plan){0});
    int heir = MUST(dial(LOOPBACK, PORT));
    int fd = begin_connect(LOOPBACK, OTHER_PORT);
    set_blocking(fd, true);
    pthread_t reader = start_thread(receive_in_vain, &fd);
    sleep_ms(100);
    await_sleeping_threads();
    MUST(dup2(heir, fd));
    join_thread(reader);
    expect_greeting(fd);
}
