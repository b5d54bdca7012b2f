/* A fortified program gets the same retries, and keeps its protection. */
#undef _FORTIFY_SOURCE
#define _FORTIFY_SOURCE 2

#include "tests/support/scenario.h"

#ifdef __OPTIMIZE__
#define IS_FORTIFIED ON_GLIBC
#else
#define IS_FORTIFIED false
#endif

/* A count that the compiler cannot know makes it call the checking form. */
static volatile size_t count = 1;

static int checked_poll(int fd)
{
    struct pollfd entries[] = {{.fd = fd, .events = POLLOUT}};
    return poll(entries, count, PATIENCE_MS);
}

static int checked_ppoll(int fd)
{
    struct pollfd entries[] = {{.fd = fd, .events = POLLOUT}};
    return ppoll(entries, count, &(struct timespec){.tv_sec = PATIENCE_MS / 1000}, NULL);
}

static int checked_read(int fd)
{
    char byte[1];
    return (int)read(fd, byte, count);
}

static int checked_recv(int fd)
{
    char byte[1];
    return (int)recv(fd, byte, count, 0);
}

static int checked_recvfrom(int fd)
{
    char byte[1];
    return (int)recvfrom(fd, byte, count, 0, NULL, NULL);
}

static int (*const checked_calls[])(int) = {checked_poll, checked_ppoll, checked_read, checked_recv,
                                            checked_recvfrom};

static int begin_blocking_connect(int port)
{
    leave_out_if(!IS_FORTIFIED, "only glibc fortifies, and only when optimising");
    int fd = begin_connect(LOOPBACK, port);
    set_blocking(fd, true);
    return fd;
}

SCENARIO(fortified_calls_drive_the_retries, "")
{
    for (int i = 0; i < COUNT_OF(checked_calls); i++) {
        refuse_first(2, PORT + i);
        start_server((struct server_plan){.port = PORT + i});
        int fd = begin_blocking_connect(PORT + i);
        EXPECT_EQ(checked_calls[i](fd), 1);
        EXPECT_EQ(peer_port(fd), PORT + i);
    }
}

AFTERWARDS(fortified_calls_drive_the_retries)
{
    EXPECT_ROW("connect", NULL, "calls=5 recovered=5 attempts=15");
}

static void expect_abort(int (*call)(int), bool is_pending)
{
    pid_t child = MUST(fork());
    if (child == 0) {
        int fd = is_pending ? begin_blocking_connect(PORT) : -1;
        count = 2;
        call(fd);
        _exit(0);
    }
    EXPECT_EQ(await_exit(child) & 0x7f, SIGABRT);
}

SCENARIO(oversize_count_still_aborts, "")
{
    leave_out_if(!IS_FORTIFIED, "only glibc fortifies, and only when optimising");
    for (int i = 0; i < COUNT_OF(checked_calls); i++) {
        expect_abort(checked_calls[i], false);
        expect_abort(checked_calls[i], true);
    }
    EXPECT_EQ(count_occurrences(scenario_stderr(), "buffer overflow detected"), 10);
}
