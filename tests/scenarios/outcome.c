/* However a program asks how its connect ended, it hears the truth, and only once it is final. */
#include "tests/support/scenario.h"
#include "tests/support/transfer.h"

#include <fcntl.h>
#include <sys/syscall.h>

SCENARIO(pending_socket_answers_as_still_connecting, "RETRY_DEADLINE=1h")
{
    int fd = begin_connect(LOOPBACK, PORT);
    for (int i = 0; i < 20; i++) {
        expect_connecting(fd);
        EXPECT_ERRNO(connect_to(fd, LOOPBACK, PORT), EALREADY);
        sleep_ms(5);
    }
}

AFTERWARDS(pending_socket_answers_as_still_connecting)
{
    EXPECT_ROW("connect", DESTINATION, "calls=1 attempts>1 abandoned=1");
}

SCENARIO(pending_attempts_match_the_kernels_count, "")
{
    count_attempts(PORT);
    struct server *server = start_late_server(300);
    int fd = begin_connect(LOOPBACK, PORT);
    EXPECT_EQ(await_outcome(fd), 0);
    expect_greeting(fd);
    EXPECT_EQ(server->accepts, 1);
}

AFTERWARDS(pending_attempts_match_the_kernels_count)
{
    EXPECT_ROW("connect", DESTINATION, text("recovered=1 attempts=%d", attempts_seen(PORT)));
}

SCENARIO(final_error_is_delivered_as_the_kernel_does, "RETRY_ATTEMPTS=3")
{
    int fd = begin_connect(LOOPBACK, PORT);
    EXPECT_EQ(poll_one(fd, POLLOUT, PATIENCE_MS), POLLOUT | POLLERR | POLLHUP);
    EXPECT_EQ(poll_one(fd, POLLOUT, 0), POLLOUT | POLLERR | POLLHUP);
    EXPECT_EQ(socket_error(fd), ECONNREFUSED);
    EXPECT_EQ(socket_error(fd), 0);
    EXPECT_EQ(poll_one(fd, POLLOUT, 0), POLLOUT | POLLHUP);
}

AFTERWARDS(final_error_is_delivered_as_the_kernel_does)
{
    EXPECT_ROW("connect", DESTINATION, "calls=1 attempts=3 failed=1 last_error=ECONNREFUSED");
}

SCENARIO(second_connect_alone_drives_and_reports, "")
{
    listen_after_refusals(3, PORT);
    int fd = begin_connect(LOOPBACK, PORT);
    int result;
    AWAIT((result = connect_to(fd, LOOPBACK, PORT)) == 0 || errno != EALREADY);
    EXPECT_EQ(result, 0);
    EXPECT_ERRNO(connect_to(fd, LOOPBACK, PORT), EISCONN);
}

AFTERWARDS(second_connect_alone_drives_and_reports)
{
    EXPECT_ROW("connect", DESTINATION, "calls=1 attempts=4 recovered=1");
}

/* Returns the first result that is not "try again", without ever making a wait call. */
static ssize_t insist(const struct transfer_call *call, int fd)
{
    char byte = 'x';
    ssize_t result;
    AWAIT((result = call->move(fd, &byte, 1)) >= 0 || errno != EAGAIN);
    return result;
}

static void transfer_without_waiting(const struct transfer_call *calls, int count, bool blocking)
{
    start_server((struct server_plan){0});
    add_rule("input", "tcp dport 7000 tcp flags syn numgen inc mod 3 < 2 reject with tcp reset");
    add_rule("input", "tcp dport 7000 tcp flags & syn == syn counter");
    for (int i = 0; i < count; i++) {
        in_case(calls[i].name);
        int fd = begin_connect(LOOPBACK, PORT);
        set_blocking(fd, blocking);
        EXPECT_EQ(blocking ? calls[i].move(fd, &(char){'x'}, 1) : insist(&calls[i], fd), 1);
    }
    EXPECT_EQ(packets_counted("input"), count);
}

SCENARIO(sending_alone_drives_the_retries, "")
{
    transfer_without_waiting(send_calls, SEND_CALL_COUNT, false);
}

SCENARIO(receiving_alone_drives_the_retries, "")
{
    transfer_without_waiting(receive_calls, RECEIVE_CALL_COUNT, false);
}

SCENARIO(blocking_send_waits_for_the_outcome, "")
{
    transfer_without_waiting(send_calls, SEND_CALL_COUNT, true);
}

SCENARIO(blocking_receive_waits_for_the_outcome, "")
{
    transfer_without_waiting(receive_calls, RECEIVE_CALL_COUNT, true);
}

SCENARIO(blocking_transfer_keeps_its_own_limits, "RETRY_DEADLINE=1h")
{
    char byte = 'x';
    int fd = begin_connect(LOOPBACK, PORT);
    set_blocking(fd, true);
    start_alarms(50, 0);
    EXPECT_ERRNO(read(fd, &byte, 1), EINTR);
    stop_alarms();
    set_timeout(fd, SO_RCVTIMEO, 50);
    EXPECT_ERRNO(read(fd, &byte, 1), EAGAIN);
    set_timeout(fd, SO_SNDTIMEO, 50);
    EXPECT_ERRNO(write(fd, &byte, 1), EAGAIN);
}

SCENARIO(socket_made_blocking_does_not_stall_the_wait, "RETRY_DEADLINE=1h")
{
    int fd = begin_connect(LOOPBACK, PORT);
    set_blocking(fd, true);
    silence(PORT);
    EXPECT_EQ(poll_one(fd, POLLOUT, 200), 0);
    EXPECT_EQ(fcntl(fd, F_GETFL) & O_NONBLOCK, 0);
}

/* Each way of asking gets a socket, and a port, of its own from begin(). */
static void expect_error_every_way(const char *ip, int (*begin)(int port), int error)
{
    int port = PORT;
    int fd = begin(port);
    EXPECT(poll_one(fd, POLLOUT, PATIENCE_MS) & POLLERR);
    EXPECT_EQ(socket_error(fd), error);
    EXPECT_EQ(socket_error(fd), 0);

    fd = begin(++port);
    EXPECT(poll_one(fd, POLLOUT, PATIENCE_MS) & POLLERR);
    EXPECT_ERRNO(connect_to(fd, ip, port), error);

    for (int i = 0; i < SEND_CALL_COUNT; i++) {
        in_case(send_calls[i].name);
        EXPECT_ERRNO(insist(&send_calls[i], begin(++port)), error);
    }
    for (int i = 0; i < RECEIVE_CALL_COUNT; i++) {
        in_case(receive_calls[i].name);
        EXPECT_ERRNO(insist(&receive_calls[i], begin(++port)), error);
    }
}

static int begin_refused(int port)
{
    return begin_connect(LOOPBACK, port);
}

static int begin_unrouted(int port)
{
    return begin_connect(FAR_IP, port);
}

SCENARIO(last_refusal_is_heard_every_way, "RETRY_ATTEMPTS=2")
{
    expect_error_every_way(LOOPBACK, begin_refused, ECONNREFUSED);
}

AFTERWARDS(last_refusal_is_heard_every_way)
{
    EXPECT_ROW("connect", NULL, "calls=14 attempts=28 failed=14");
}

SCENARIO(error_that_is_not_retried_is_heard_every_way, "RETRY_ON=ETIMEDOUT")
{
    expect_error_every_way(LOOPBACK, begin_refused, ECONNREFUSED);
}

AFTERWARDS(error_that_is_not_retried_is_heard_every_way)
{
    EXPECT_ROW("connect", NULL, "calls=14 attempts=14 failed=14");
}

SCENARIO(last_immediate_error_is_heard_every_way, "RETRY_ATTEMPTS=2")
{
    expect_error_every_way(FAR_IP, begin_unrouted, ENETUNREACH);
}

SCENARIO(pending_connect_waits_for_a_route, "")
{
    listen_on("0.0.0.0", PORT);
    int fd = begin_unrouted(PORT);
    EXPECT_EQ(poll_one(fd, POLLOUT, 50), 0);
    expect_connecting(fd);
    add_address(FAR_IP);
    await_connection(fd, PORT);
}

AFTERWARDS(pending_connect_waits_for_a_route)
{
    EXPECT_ROW("connect", FAR_IP ":7000", "calls=1 recovered=1 last_error=ENETUNREACH");
}

SCENARIO(pending_connect_outlasts_a_missing_neighbour, "")
{
    require_parking();
    add_link();
    listen_on("0.0.0.0", PORT);
    int fd = begin_connect(FAR_IP, PORT);
    while (kernel_count("Tcp", "AttemptFails") < 2)
        EXPECT_EQ(poll_one(fd, POLLOUT, 20), 0);
    add_address(FAR_IP);
    await_connection(fd, PORT);
}

AFTERWARDS(pending_connect_outlasts_a_missing_neighbour)
{
    EXPECT_ROW("connect", FAR_IP ":7000", "calls=1 recovered=1 last_error=EHOSTUNREACH");
}

SCENARIO(pending_silent_handshake_is_retried, "RETRY_ATTEMPT_TIMEOUT=100ms")
{
    require_parking();
    int listener = listen_on(LOOPBACK, PORT);
    treat_first(3, PORT, "drop");
    await_connection(begin_connect(LOOPBACK, PORT), PORT);
    EXPECT_EQ(accept_all(listener), 1);
}

AFTERWARDS(pending_silent_handshake_is_retried)
{
    EXPECT_ROW("connect", DESTINATION, "attempts>1 recovered=1 last_error=ETIMEDOUT");
}

/* The handshake completes and is reset while the program makes no call that the library sees. */
SCENARIO(accepted_then_reset_is_not_retried, "RETRY_ON=any")
{
    int listener = listen_on(LOOPBACK, PORT);
    treat_first(1, PORT, "drop");
    int fd = begin_connect(LOOPBACK, PORT);
    close_with_reset(accept_one(listener));
    AWAIT(unseen_poll(fd, 0) & POLLERR);
    EXPECT_EQ(await_outcome(fd), ECONNRESET);
    EXPECT_EQ(poll_one(listener, POLLIN, 100), 0);
}

SCENARIO(recovered_then_reset_is_not_retried, "RETRY_ON=any")
{
    refuse_first(2, PORT);
    struct server *server = start_server((struct server_plan){.manner = SERVER_RESETS});
    int fd = begin_connect(LOOPBACK, PORT);
    EXPECT(poll_one(fd, POLLIN, PATIENCE_MS) & POLLERR);
    EXPECT_ERRNO(read(fd, &(char){0}, 1), ECONNRESET);
    poll(NULL, 0, 100);
    EXPECT_EQ(server->accepts, 1);
}

/* The backstop wakes the wait, and SO_ERROR must not then read as success. */
SCENARIO(unseen_wait_gets_an_honest_failure, "RETRY_DEADLINE=1h")
{
    int fd = begin_connect(LOOPBACK, PORT);
    EXPECT(unseen_poll(fd, 2 * PATIENCE_MS) & POLLERR);
    int error = socket_error(fd);
    EXPECT(error == ECONNREFUSED || error == ETIMEDOUT);
}

SCENARIO(program_slow_to_wait_is_still_rescued, "")
{
    int fd = begin_connect(LOOPBACK, PORT);
    EXPECT(unseen_poll(fd, 2 * PATIENCE_MS) & POLLERR);
    listen_on(LOOPBACK, PORT);
    await_connection(fd, PORT);
}

static bool writable_after_draining_errors(int fd)
{
    char packet[256];
    recv(fd, packet, sizeof packet, MSG_ERRQUEUE);
    return poll_one(fd, POLLOUT, 100) & POLLOUT;
}

/*
 * With IP_RECVERR, an ICMP error that arrives during connect raises POLLERR but leaves the
 * handshake going. The one that answers the repeated SYN, a second later, ends it.
 */
SCENARIO(icmp_error_on_a_live_handshake_is_not_an_outcome, "")
{
    int listener = listen_on(LOOPBACK, PORT);
    treat_first(2, PORT, "reject with icmp type host-unreachable");
    int fd = socket_for(LOOPBACK, SOCK_STREAM | SOCK_NONBLOCK);
    set_option(fd, IPPROTO_IP, IP_RECVERR, 1);
    EXPECT_ERRNO(connect_to(fd, LOOPBACK, PORT), EINPROGRESS);
    AWAIT(writable_after_draining_errors(fd));
    EXPECT_EQ(peer_port(fd), PORT);
    EXPECT_EQ(accept_all(listener), 1);
}
