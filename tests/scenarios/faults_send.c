/* Injected send failures leave the connection as the real ones would. */
#include "tests/support/scenario.h"
#include "tests/support/transfer.h"

#include <fcntl.h>
#include <pty.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#define CHAOS(rules) "RETRY_ATTEMPTS=1 RETRY_CHAOS='" rules "'"

enum {
    TRANSFER_BYTES = 32 << 20,
    CHUNK_BYTES = 1 << 16
};

static int far_end;

static int connect_ends(void)
{
    int listener = listen_on(LOOPBACK, PORT);
    int near_end = MUST(dial(LOOPBACK, PORT));
    far_end = accept_one(listener);
    close(listener);
    return near_end;
}

static unsigned char byte_at(unsigned offset)
{
    return (unsigned char)(offset * 2654435761U >> 24);
}

static void *check_stream(void *unused)
{
    static unsigned char chunk[CHUNK_BYTES];
    unsigned offset = 0;
    for (int size; (size = MUST(read(far_end, chunk, sizeof chunk))) > 0;)
        for (int i = 0; i < size; i++)
            EXPECT(chunk[i] == byte_at(offset++));
    EXPECT_EQ(offset, TRANSFER_BYTES);
    return unused;
}

/* Returns how many sends were short. */
static int send_stream(int fd)
{
    static unsigned char data[TRANSFER_BYTES];
    int short_sends = 0;
    for (unsigned i = 0; i < TRANSFER_BYTES; i++)
        data[i] = byte_at(i);
    for (int offset = 0, turn = 0; offset < TRANSFER_BYTES; turn++) {
        int size = TRANSFER_BYTES - offset < CHUNK_BYTES ? TRANSFER_BYTES - offset : CHUNK_BYTES;
        int sent = MUST(send_calls[turn % SEND_CALL_COUNT].move(fd, data + offset, size));
        EXPECT(sent > 0);
        short_sends += sent < size;
        offset += sent;
    }
    return short_sends;
}

SCENARIO(large_transfer_survives_short_sends_and_enobufs,
         "RETRY_SEED=1 RETRY_SEND_DEADLINE=20s RETRY_CHAOS='fail=short,ENOBUFS chance=60%'")
{
    int fd = connect_ends();
    pthread_t reader = start_thread(check_stream, NULL);
    EXPECT(send_stream(fd) > 200);
    close(fd);
    join_thread(reader);
}

AFTERWARDS(large_transfer_survives_short_sends_and_enobufs)
{
    EXPECT_ROW("send", DESTINATION, "injected>400 recovered>100 failed=0 last_error=ENOBUFS");
}

SCENARIO(short_send_cuts_across_pieces_and_spares_what_cannot_be_cut, CHAOS("fail=short"))
{
    int fd = connect_ends();
    const struct iovec pieces[] = {{"", 0}, {"abc", 3}, {"d", 1}, {"efghij", 6}};
    for (int i = 0; i < 50; i++) {
        char received[16] = "";
        int sent = MUST(writev(fd, pieces, COUNT_OF(pieces)));
        EXPECT_BETWEEN(sent, 1, 9);
        EXPECT_EQ(recv(far_end, received, sizeof received, 0), sent);
        EXPECT_TEXT(received, text("%.*s", sent, "abcdefghij"));
    }
    EXPECT_EQ(send(fd, "x", 1, 0), 1);
    struct address to = address_of(LOOPBACK, PORT);
    EXPECT_EQ(sendto(socket_for(LOOPBACK, SOCK_DGRAM), "datagram", 8, 0, &to.any, to.size), 8);
}

SCENARIO(injected_send_error_reaches_every_call_and_sends_nothing, CHAOS("to=:7000 fail=ENOBUFS"))
{
    int fd = connect_ends();
    for (int i = 0; i < SEND_CALL_COUNT; i++) {
        in_case(send_calls[i].name);
        EXPECT_ERRNO(send_calls[i].move(fd, "x", 1), ENOBUFS);
    }
    EXPECT_EQ(poll_one(far_end, POLLIN, 50), 0);
    in_case("a socket with another peer");
    EXPECT_EQ(send(far_end, "x", 1, 0), 1);
}

SCENARIO(files_pipes_and_terminals_are_never_struck, CHAOS("call=send fail=EIO"))
{
    int fd = connect_ends();
    int pipe_ends[2];
    int terminal[2];
    MUST(pipe(pipe_ends));
    MUST(openpty(&terminal[0], &terminal[1], NULL, NULL, NULL));
    EXPECT_ERRNO(write(fd, "x", 1), EIO);
    EXPECT_EQ(write(pipe_ends[1], "x", 1), 1);
    EXPECT_EQ(writev(terminal[1], &(struct iovec){"x", 1}, 1), 1);
    in_case("a file on the number of a socket that was closed unseen");
    MUST(syscall(SYS_dup3, MUST(open("data", O_WRONLY | O_CREAT, 0600)), fd, 0));
    EXPECT_EQ(write(fd, "x", 1), 1);
}

SCENARIO(reset_really_resets, CHAOS("fail=reset first=1"))
{
    int fd = connect_ends();
    catch_signal(SIGPIPE, SA_RESTART);
    EXPECT_ERRNO(write(fd, "x", 1), ECONNRESET);
    EXPECT_EQ(signals_caught, 0);
    EXPECT_ERRNO(read(far_end, &(char){0}, 1), ECONNRESET);
    EXPECT(poll_one(fd, POLLIN, 0) & POLLHUP);
    EXPECT_ERRNO(write(fd, "x", 1), EPIPE);
    EXPECT_EQ(signals_caught, 1);
    EXPECT_EQ(read(fd, &(char){0}, 1), 0);
}

SCENARIO(injected_epipe_raises_sigpipe_as_a_real_one_does, CHAOS("call=send fail=EPIPE"))
{
    int fd = connect_ends();
    catch_signal(SIGPIPE, SA_RESTART);
    for (int i = 0; i < SEND_CALL_COUNT; i++) {
        in_case(send_calls[i].name);
        EXPECT_ERRNO(send_calls[i].move(fd, "x", 1), EPIPE);
        EXPECT_EQ(signals_caught, i + 1);
    }
    in_case("MSG_NOSIGNAL, and a datagram");
    struct address to = address_of(LOOPBACK, PORT);
    EXPECT_ERRNO(send(fd, "x", 1, MSG_NOSIGNAL), EPIPE);
    EXPECT_ERRNO(sendto(socket_for(LOOPBACK, SOCK_DGRAM), "x", 1, 0, &to.any, to.size), EPIPE);
    EXPECT_EQ(signals_caught, SEND_CALL_COUNT);
}

SCENARIO(injected_epipe_ends_a_program_that_does_not_catch_it, CHAOS("call=send fail=EPIPE"),
         .signal = SIGPIPE)
{
    EXPECT_ERRNO(write(connect_ends(), "x", 1), EPIPE);
}

SCENARIO(send_that_fails_late_is_still_retried,
         "RETRY_SEND_DEADLINE=20s RETRY_CHAOS='fail=ENOBUFS latency=20ms first=2'")
{
    EXPECT_EQ(write(connect_ends(), "x", 1), 1);
}

AFTERWARDS(send_that_fails_late_is_still_retried)
{
    EXPECT_ROW("send", DESTINATION, "calls=1 attempts=3 injected=2 recovered=1");
}

SCENARIO(latency_delays_a_send, CHAOS("call=send latency=200ms"))
{
    int fd = connect_ends();
    long long start_ms = now_ms();
    EXPECT_EQ(write(fd, "x", 1), 1);
    EXPECT(ms_since(start_ms) >= 200);
}
