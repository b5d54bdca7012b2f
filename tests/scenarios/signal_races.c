/* Signals end a call when, and only when, they would without the library. */
#include "tests/support/scenario.h"

#include <fcntl.h>
#include <setjmp.h>

static sigjmp_buf way_out;

static void jump_out(int number)
{
    siglongjmp(way_out, number);
}

SCENARIO(connect_left_by_a_jump_goes_on_pending, "RETRY_DEADLINE=1h")
{
    int fd = socket_for(LOOPBACK, SOCK_STREAM);
    MUST(sigaction(SIGALRM, &(struct sigaction){.sa_handler = jump_out, .sa_flags = SA_RESTART},
                   NULL));
    if (sigsetjmp(way_out, true) == 0) {
        alarm(1);
        FAIL("connect returned %d", connect_to(fd, LOOPBACK, PORT));
    }
    if (poll_one(fd, POLLOUT, 0) != 0)
        EXPECT(socket_error(fd) != 0);
}

static void signal_on_activity(int fd)
{
    catch_signal(SIGIO, 0);
    MUST(fcntl(fd, F_SETOWN, getpid()));
    MUST(fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_ASYNC));
}

SCENARIO(signal_during_the_last_attempt_interrupts_a_receive, "")
{
    signal_on_activity(listen_after_refusals(3, PORT));
    int fd = begin_connect(LOOPBACK, PORT);
    set_blocking(fd, true);
    set_timeout(fd, SO_RCVTIMEO, 2000);
    char byte;
    int result = (int)recv(fd, &byte, 1, 0);
    EXPECT_EQ(signals_caught, 1);
    EXPECT_ERRNO(result, EINTR);
}

SCENARIO(ignored_signal_does_not_end_an_epoll_wait, "")
{
    signal_on_activity(listen_after_refusals(3, PORT));
    signal(SIGIO, SIG_IGN);
    begin_connect(LOOPBACK, PORT);
    EXPECT_EQ(epoll_wait(new_epoll(), &(struct epoll_event){0}, 1, 1000), 0);
}

SCENARIO(receive_timeout_covers_the_wait_for_the_connection,
         "RETRY_DELAY=1500ms RETRY_BACKOFF=fixed")
{
    listen_after_refusals(1, PORT);
    int fd = begin_connect(LOOPBACK, PORT);
    set_blocking(fd, true);
    set_timeout(fd, SO_RCVTIMEO, 2000);
    long long start_ms = now_ms();
    char byte;
    EXPECT_ERRNO(recv(fd, &byte, 1, 0), EAGAIN);
    EXPECT_BETWEEN(ms_since(start_ms), 1900, 3200);
}
