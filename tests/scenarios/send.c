/* The send family: a failure that queued nothing is retried, and no byte is ever sent twice. */
#include "tests/support/preloads/failing_sends.h"
#include "tests/support/scenario.h"
#include "tests/support/transfer.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <netinet/udp.h>

#define FAILING .preload_after = "libfailing_sends.so"
/* A loaded machine can use up the default 50 ms between two attempts. */
#define PATIENT "RETRY_SEND_DEADLINE=20s RETRY_RATE=unlimited"
#define EAGER PATIENT " RETRY_ON=any"

static struct failing_sends *fail_sends(int error, int failures_in_a_row)
{
    struct failing_sends *plan = dlsym(RTLD_DEFAULT, "failing_sends");
    EXPECT(plan);
    *plan = (struct failing_sends){.error = error, .failures_in_a_row = failures_in_a_row};
    return plan;
}

static void stop_failing(void)
{
    fail_sends(0, 0);
}

struct stream {
    int near;
    int far;
};

static struct stream open_stream(void)
{
    int listener = listen_on(LOOPBACK, PORT);
    struct stream stream = {.near = MUST(dial(LOOPBACK, PORT))};
    stream.far = accept_one(listener);
    close(listener);
    return stream;
}

static int datagram_socket(void)
{
    int fd = socket_for(LOOPBACK, SOCK_DGRAM);
    MUST(connect_to(fd, LOOPBACK, PORT));
    return fd;
}

enum {
    PIECE_COUNT = 20 * SEND_CALL_COUNT,
    PIECE_SIZE = 997
};

static void send_piece(struct stream stream, int index)
{
    const struct transfer_call *call = &send_calls[index % SEND_CALL_COUNT];
    unsigned char sent[PIECE_SIZE];
    unsigned char received[PIECE_SIZE];
    in_case(call->name);
    for (int i = 0; i < PIECE_SIZE; i++)
        sent[i] = (unsigned char)(index * 31 + i);
    EXPECT_EQ(call->move(stream.near, sent, PIECE_SIZE), PIECE_SIZE);
    EXPECT_EQ(recv(stream.far, received, PIECE_SIZE, MSG_WAITALL), PIECE_SIZE);
    EXPECT(memcmp(sent, received, PIECE_SIZE) == 0);
}

SCENARIO(stream_survives_repeated_enobufs, PATIENT, FAILING)
{
    struct stream stream = open_stream();
    struct failing_sends *plan = fail_sends(ENOBUFS, 2);
    for (int i = 0; i < PIECE_COUNT; i++)
        send_piece(stream, i);
    EXPECT_EQ(plan->failures, 2L * PIECE_COUNT);
    stop_failing();
    close(stream.near);
    EXPECT_EQ(recv(stream.far, &(char){0}, 1, 0), 0);
}

AFTERWARDS(stream_survives_repeated_enobufs)
{
    EXPECT_ROW("send", "*", "calls=120 attempts=360 recovered=120 last_error=ENOBUFS");
}

/* With IP_RECVERR, UDP reports a packet that the interface's full queue dropped. */
SCENARIO(datagrams_survive_a_full_queue, PATIENT)
{
    must_run("tc qdisc add dev lo root tbf rate 1mbit burst 2000 limit 2000");
    int receiver = socket_for(LOOPBACK, SOCK_DGRAM);
    bind_to(receiver, LOOPBACK, PORT);
    int fd = datagram_socket();
    set_option(fd, IPPROTO_IP, IP_RECVERR, 1);
    char packet[1000] = "";
    for (packet[0] = 0; packet[0] < 20; packet[0]++)
        EXPECT_EQ(send(fd, packet, sizeof packet, 0), sizeof packet);
    for (int i = 0; i < 20; i++) {
        EXPECT_EQ(recv(receiver, packet, sizeof packet, 0), sizeof packet);
        EXPECT_EQ(packet[0], i);
    }
    EXPECT_EQ(poll_one(receiver, POLLIN, 50), 0);
}

AFTERWARDS(datagrams_survive_a_full_queue)
{
    int dropped = kernel_count("Udp", "SndbufErrors");
    EXPECT_ROW("send", "*", text("calls=20 attempts=%d recovered>0 failed=0", 20 + dropped));
}

SCENARIO(datagram_without_a_route_is_retried, "RETRY_SEND_ATTEMPTS=3 " PATIENT)
{
    struct address far = address_of(FAR_IP, PORT);
    EXPECT_ERRNO(sendto(socket_for(FAR_IP, SOCK_DGRAM), "x", 1, 0, &far.any, far.size),
                 ENETUNREACH);
}

AFTERWARDS(datagram_without_a_route_is_retried)
{
    EXPECT_ROW("send", "*", "calls=1 attempts=3 failed=1 last_error=ENETUNREACH");
}

SCENARIO(general_deadline_does_not_stall_a_send, "RETRY_DEADLINE=1h", FAILING)
{
    struct stream stream = open_stream();
    fail_sends(ENOMEM, 1000000);
    EXPECT_ERRNO(send(stream.near, "x", 1, 0), ENOMEM);
    set_blocking(stream.near, false);
    EXPECT_ERRNO(send(stream.near, "x", 1, 0), ENOMEM);
    stop_failing();
}

AFTERWARDS(general_deadline_does_not_stall_a_send)
{
    EXPECT_ROW("send", "*", "calls=2 failed=2 attempts>2 waited_ms<2000 last_error=ENOMEM");
}

SCENARIO(write_to_anything_else_is_left_alone, EAGER, FAILING)
{
    struct stream stream = open_stream();
    close(stream.near);
    int file = MUST(open("data", O_WRONLY | O_CREAT, 0600));
    int reused = MUST(dup2(file, stream.near));
    struct failing_sends *plan = fail_sends(ENOMEM, 1000000);
    EXPECT_ERRNO(write(reused, "x", 1), ENOMEM);
    EXPECT_EQ(plan->calls, 1);
    stop_failing();
}

static void expect_one_try(int fd, int flags, int error)
{
    struct failing_sends *plan = fail_sends(error, 1);
    EXPECT_ERRNO(send(fd, "x", 1, flags), error);
    EXPECT_EQ(plan->calls, 1);
    stop_failing();
}

SCENARIO(final_send_errors_are_never_retried, EAGER, FAILING)
{
    static const int errors[] = {EINTR, EAGAIN, EPIPE, ECONNRESET, ETIMEDOUT};
    struct stream stream = open_stream();
    for (int i = 0; i < COUNT_OF(errors); i++)
        expect_one_try(stream.near, 0, errors[i]);
}

SCENARIO(sends_that_may_have_had_effect_are_never_retried, EAGER, FAILING)
{
    struct stream stream = open_stream();
    in_case("zero copy");
    expect_one_try(stream.near, MSG_ZEROCOPY, ENOBUFS);
    in_case("Fast Open");
    expect_one_try(socket_for(LOOPBACK, SOCK_STREAM), MSG_FASTOPEN, ENOBUFS);
    in_case("MSG_MORE");
    expect_one_try(datagram_socket(), MSG_MORE, ENOBUFS);
    in_case("UDP_CORK");
    int corked = datagram_socket();
    set_option(corked, IPPROTO_UDP, UDP_CORK, 1);
    expect_one_try(corked, 0, ENOBUFS);
}

/* Its failure discards the earlier pieces, so a retry would send a datagram with no head. */
SCENARIO(last_piece_of_a_datagram_is_never_retried, EAGER, FAILING)
{
    int fd = datagram_socket();
    MUST(send(fd, "head", 4, MSG_MORE));
    expect_one_try(fd, 0, ENOBUFS);
}

SCENARIO(short_send_and_full_buffer_reach_the_program, EAGER)
{
    static char plenty[16 << 20];
    struct stream stream = open_stream();
    EXPECT_BETWEEN(send(stream.near, plenty, sizeof plenty, MSG_DONTWAIT), 1, sizeof plenty - 1);
    while (send(stream.near, plenty, sizeof plenty, MSG_DONTWAIT) > 0)
        continue;
    EXPECT_EQ(errno, EAGAIN);
}

AFTERWARDS(short_send_and_full_buffer_reach_the_program)
{
    EXPECT_NO_RETRY();
    EXPECT_TEXT(scenario_stderr(), "");
}

SCENARIO(dead_stream_raises_sigpipe_once, EAGER)
{
    struct stream stream = open_stream();
    catch_signal(SIGPIPE, SA_RESTART);
    close_with_reset(stream.far);
    EXPECT(poll_one(stream.near, POLLIN, PATIENCE_MS) & POLLHUP);
    EXPECT_ERRNO(send(stream.near, "x", 1, 0), ECONNRESET);
    EXPECT_ERRNO(write(stream.near, "x", 1), EPIPE);
    EXPECT_EQ(signals_caught, 1);
}

SCENARIO(refusal_of_an_earlier_datagram_reaches_the_program, PATIENT)
{
    int fd = datagram_socket();
    MUST(send(fd, "x", 1, 0));
    EXPECT_EQ(poll_one(fd, 0, PATIENCE_MS), POLLERR);
    EXPECT_ERRNO(send(fd, "x", 1, 0), ECONNREFUSED);
}

/* Its new holder would take the next retry for an outcome. */
SCENARIO(socket_that_is_passed_on_gets_its_error, "RETRY_DEADLINE=1m")
{
    int pair[2];
    MUST(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair));
    int fd = begin_connect(LOOPBACK, PORT);
    expect_connecting(fd);
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof fd)];
    } control = {
        {.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
    struct msghdr message = {.msg_control = &control, .msg_controllen = sizeof control};
    MUST(sendmsg(pair[0], &message, 0));
    MUST(recvmsg(pair[1], &message, 0));
    int received;
    memcpy(&received, CMSG_DATA(&control.header), sizeof received);
    EXPECT_EQ(await_outcome(received), ECONNREFUSED);
}
