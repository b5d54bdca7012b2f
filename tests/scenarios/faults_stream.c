/* Faults on an established connection, through every kind of receive and of wait. */
#include "tests/support/scenario.h"
#include "tests/support/transfer.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/select.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>

#define CHAOS(rules) "RETRY_ATTEMPTS=1 RETRY_CHAOS='" rules "'"
#define FOLLOWED "RETRY_ATTEMPTS=1 RETRY_CONFIG=rules RETRY_RELOAD=0"

/* A test that is asleep uses less than this in all; one that spins, all the time that it gets. */
enum {
    IDLE_CPU_MS = 150
};

static int far_end;
static char buffer[1 << 17];

static int connect_ends(void)
{
    static int listener;
    listener = listener ? listener : listen_on(LOOPBACK, PORT);
    int near_end = MUST(dial(LOOPBACK, PORT));
    far_end = accept_one(listener);
    return near_end;
}

static void put(int fd, int size)
{
    EXPECT_EQ(send(fd, buffer, (size_t)size, MSG_NOSIGNAL), size);
}

static int take(int fd)
{
    return (int)recv(fd, buffer, sizeof buffer, 0);
}

static void set_rules(const char *rules)
{
    write_file("next", rules);
    MUST(rename("next", "rules"));
}

static long long cpu_ms(void)
{
    return clock() / (CLOCKS_PER_SEC / 1000);
}

/* How a program waits: by poll, by select, or by epoll with these flags. */
enum {
    BY_POLL = 1,
    BY_SELECT
};

static const struct {
    const char *name;
    uint32_t way;
} waits[] = {
    {"poll", BY_POLL}, {"select", BY_SELECT},      {"level", 0},
    {"edge", EPOLLET}, {"one-shot", EPOLLONESHOT}, {"exclusive", EPOLLEXCLUSIVE},
};

struct waiter {
    int fd;
    uint32_t way;
    uint32_t events;
    int epoll;
    bool has_fired;
};

static struct waiter waiter_for(int fd, int index, uint32_t events)
{
    in_case(waits[index].name);
    set_blocking(fd, false);
    struct waiter waiter = {.fd = fd, .way = waits[index].way, .events = events};
    if (waiter.way != BY_POLL && waiter.way != BY_SELECT)
        waiter.epoll = epoll_watching(fd, events | waiter.way);
    return waiter;
}

static uint32_t await(struct waiter *waiter, int timeout_ms)
{
    if (waiter->way == BY_POLL)
        return (uint32_t)poll_one(waiter->fd, (int)waiter->events, timeout_ms);
    if (waiter->way == BY_SELECT) {
        fd_set set;
        FD_ZERO(&set);
        FD_SET(waiter->fd, &set);
        bool reads = waiter->events == POLLIN;
        struct timeval timeout = {timeout_ms / 1000, timeout_ms % 1000 * 1000L};
        int ready =
            select(waiter->fd + 1, reads ? &set : NULL, reads ? NULL : &set, NULL, &timeout);
        return MUST(ready) ? waiter->events : 0;
    }
    if (waiter->way == EPOLLONESHOT && waiter->has_fired)
        watch(waiter->epoll, EPOLL_CTL_MOD, waiter->fd, waiter->events | EPOLLONESHOT);
    uint32_t events = next_events(waiter->epoll, timeout_ms);
    waiter->has_fired = events != 0;
    return events;
}

SCENARIO(late_answer_is_hidden_from_every_wait, CHAOS("to=:7000 call=recv latency=600ms"))
{
    for (int i = 0; i < COUNT_OF(waits); i++) {
        int fd = connect_ends();
        struct waiter waiter = waiter_for(fd, i, POLLIN);
        put(fd, 1);
        long long start_ms = now_ms();
        put(far_end, 5);
        EXPECT_EQ(await(&waiter, 20), 0);
        EXPECT_ERRNO(take(fd), EAGAIN);
        EXPECT_EQ(await(&waiter, PATIENCE_MS), POLLIN);
        EXPECT(ms_since(start_ms) >= 600);
        EXPECT_EQ(take(fd), 5);
        put(far_end, 3);
        EXPECT_EQ(await(&waiter, 400), POLLIN);
        EXPECT_EQ(take(fd), 3);
    }
}

AFTERWARDS(late_answer_is_hidden_from_every_wait)
{
    EXPECT_ROW("recv", DESTINATION, "calls=6 injected=6");
}

SCENARIO(every_receive_is_late_once_for_each_answer, CHAOS("to=:7000 call=recv latency=100ms"))
{
    int fd = connect_ends();
    for (int i = 0; i < RECEIVE_CALL_COUNT; i++) {
        in_case(receive_calls[i].name);
        put(fd, 1);
        long long start_ms = now_ms();
        put(far_end, 4);
        EXPECT_EQ(receive_calls[i].move(fd, buffer, 2), 2);
        EXPECT(ms_since(start_ms) >= 100);
        EXPECT_EQ(recv(fd, buffer, 2, MSG_DONTWAIT), 2);
    }
}

static void *read_one(void *fd)
{
    EXPECT_EQ(recv(*(int *)fd, &(char){0}, 1, 0), 1);
    return NULL;
}

SCENARIO(reader_that_blocked_before_the_request_gets_a_late_answer,
         CHAOS("to=:7000 call=recv latency=200ms"))
{
    int fd = connect_ends();
    put(far_end, 1);
    read_one(&fd);
    pthread_t reader = start_thread(read_one, &fd);
    await_sleeping_threads();
    long long start_ms = now_ms();
    put(fd, 1);
    put(far_end, 1);
    join_thread(reader);
    EXPECT(ms_since(start_ms) >= 200);
}

SCENARIO(held_hang_up_spins_no_wait, CHAOS("to=:7000 call=recv fail=stall"))
{
    for (int i = 0; i < COUNT_OF(waits); i++) {
        int fd = connect_ends();
        struct waiter waiter = waiter_for(fd, i, POLLIN);
        put(fd, 1);
        put(far_end, 1);
        close_with_reset(far_end);
        long long start_ms = cpu_ms();
        EXPECT_EQ(await(&waiter, 400), 0);
        EXPECT(cpu_ms() - start_ms < IDLE_CPU_MS || running_under("valgrind"));
    }
}

SCENARIO(held_reads_leave_writes_alone, CHAOS("to=:7000 call=recv fail=stall"))
{
    int fd = connect_ends();
    int epoll = epoll_watching(fd, EPOLLIN);
    put(far_end, 1);
    EXPECT_EQ(next_events(epoll, 50), 0);
    watch(epoll, EPOLL_CTL_MOD, fd, EPOLLIN | EPOLLOUT);
    for (int i = 0; i < 3; i++) {
        EXPECT_EQ(next_events(epoll, PATIENCE_MS), EPOLLOUT);
        EXPECT_EQ(poll_one(fd, POLLIN | POLLOUT, PATIENCE_MS), POLLOUT);
    }
}

static void *shut_down(void *fd)
{
    await_sleeping_threads();
    MUST(shutdown(*(int *)fd, SHUT_RDWR));
    return NULL;
}

SCENARIO(stalled_read_ends_as_a_blocked_one_does, CHAOS("to=:7000 call=recv fail=stall"))
{
    int fd = connect_ends();
    put(far_end, 1);
    in_case("a signal");
    start_alarms(20, 0);
    EXPECT_ERRNO(take(fd), EINTR);
    stop_alarms();
    in_case("SO_RCVTIMEO");
    set_timeout(fd, SO_RCVTIMEO, 100);
    long long start_ms = now_ms();
    EXPECT_ERRNO(take(fd), EAGAIN);
    EXPECT(ms_since(start_ms) >= 100);
    in_case("another thread's shutdown");
    set_timeout(fd, SO_RCVTIMEO, 0);
    pthread_t other = start_thread(shut_down, &fd);
    EXPECT_EQ(take(fd), 0);
    join_thread(other);
}

AFTERWARDS(stalled_read_ends_as_a_blocked_one_does)
{
    EXPECT_ROW("recv", DESTINATION, "injected=1");
}

SCENARIO(late_read_restarts_after_a_signal, CHAOS("to=:7000 call=recv latency=300ms"))
{
    int fd = connect_ends();
    put(far_end, 1);
    start_alarms(20, SA_RESTART);
    EXPECT_EQ(take(fd), 1);
    stop_alarms();
    EXPECT(signals_caught > 0);
}

static void require_black_holes(void)
{
    struct tcp_md5sig key = {.tcpm_addr.ss_family = AF_INET, .tcpm_keylen = 1};
    leave_out_if(setsockopt(socket_for(LOOPBACK, SOCK_STREAM), IPPROTO_TCP, TCP_MD5SIG, &key,
                            sizeof key) != 0,
                 "there are no TCP signatures to make a black hole with");
}

SCENARIO(stall_is_a_black_hole_that_heals, FOLLOWED)
{
    require_black_holes();
    int fd = connect_ends();
    set_rules("chaos to=:7000 fail=stall");
    put(fd, 3);
    put(far_end, 4);
    EXPECT_EQ(poll_one(far_end, POLLIN, 50), 0);
    EXPECT_EQ(poll_one(fd, POLLIN, 50), 0);
    set_rules("");
    EXPECT_EQ(take(fd), 4);
    EXPECT_EQ(take(far_end), 3);
}

SCENARIO(kernels_time_out_fires_in_a_stall, CHAOS("to=:7000 fail=stall"))
{
    require_black_holes();
    int fd = connect_ends();
    set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, 300);
    put(fd, 1);
    EXPECT_ERRNO(take(fd), ETIMEDOUT);
}

SCENARIO(peer_learns_of_a_close_in_a_stall_but_not_of_the_request, CHAOS("to=:7000 fail=stall"))
{
    require_black_holes();
    int fd = connect_ends();
    put(fd, 1);
    close(fd);
    EXPECT_ERRNO(take(far_end), ECONNRESET);
}

SCENARIO(stall_ends_with_its_window, CHAOS("to=:7000 call=recv fail=stall for=2s"))
{
    int fd = connect_ends();
    int epoll = epoll_watching(fd, EPOLLIN | EPOLLET);
    put(far_end, 1);
    EXPECT_EQ(next_events(epoll, 20), 0);
    EXPECT_EQ(next_events(epoll, -1), EPOLLIN);
    EXPECT_EQ(take(fd), 1);
}

SCENARIO(late_send_stalls_no_loop, CHAOS("to=:7000 call=send latency=500ms"))
{
    for (int i = 0; i < COUNT_OF(waits); i++) {
        int fd = connect_ends();
        struct waiter waiter = waiter_for(fd, i, POLLOUT);
        EXPECT_EQ(await(&waiter, PATIENCE_MS), POLLOUT);
        long long start_ms = now_ms();
        EXPECT_ERRNO(write(fd, "x", 1), EAGAIN);
        EXPECT_EQ(await(&waiter, PATIENCE_MS), POLLOUT);
        EXPECT(ms_since(start_ms) >= 500);
        EXPECT_EQ(poll_one(far_end, POLLIN, 0), 0);
        EXPECT_EQ(write(fd, "x", 1), 1);
    }
}

SCENARIO(hold_ends_with_its_rule, FOLLOWED)
{
    int fd = connect_ends();
    int epoll = epoll_watching(fd, EPOLLOUT);
    set_rules("chaos to=:7000 call=send latency=1h");
    EXPECT_ERRNO(send(fd, "x", 1, MSG_DONTWAIT), EAGAIN);
    EXPECT_EQ(next_events(epoll, 50), 0);
    set_rules("");
    EXPECT_EQ(next_events(epoll, PATIENCE_MS), EPOLLOUT);
    EXPECT_EQ(send(fd, "x", 1, MSG_DONTWAIT), 1);
}

/* musl's header has padding beside its counts, which a program need not clear. */
SCENARIO(message_is_cut_whatever_its_padding_holds, CHAOS("to=:7000 fail=reset bytes=3"))
{
    struct msghdr message;
    memset(&message, 0xff, sizeof message);
    message.msg_name = message.msg_control = NULL;
    message.msg_namelen = 0;
    message.msg_controllen = 0;
    message.msg_iov = &(struct iovec){buffer, 10};
    message.msg_iovlen = 1;
    EXPECT_EQ(sendmsg(connect_ends(), &message, 0), 3);
}

/* Like libuv, this stops at a short read, and takes one with a hang-up for the end. */
static int read_to_the_end(struct waiter *waiter)
{
    for (int total = 0;;) {
        uint32_t events = await(waiter, PATIENCE_MS);
        EXPECT(events != 0);
        int size = MUST(take(waiter->fd));
        total += size;
        if (size == 0 || (events & POLLHUP))
            return total;
    }
}

SCENARIO(thin_link_delivers_all_before_its_hang_up,
         "RETRY_REPORT=rows.jsonl " CHAOS("to=:7000 bandwidth=100kB"))
{
    for (int i = 0; i < COUNT_OF(waits); i++) {
        int fd = connect_ends();
        struct waiter waiter = waiter_for(fd, i, POLLIN);
        long long start_ms = now_ms();
        MUST(shutdown(fd, SHUT_WR));
        put(far_end, 20000);
        close(far_end);
        EXPECT_EQ(read_to_the_end(&waiter), 20000);
        EXPECT(ms_since(start_ms) >= 185);
    }
}

AFTERWARDS(thin_link_delivers_all_before_its_hang_up)
{
    EXPECT_CONTAINS(read_file("rows.jsonl"), "\"bytes\":120000}");
}

SCENARIO(blocking_calls_move_all_their_bytes_over_a_thin_link, CHAOS("to=:7000 bandwidth=100kB"))
{
    int fd = connect_ends();
    const struct iovec pieces[] = {{"", 0}, {buffer, 7000}, {"!", 1}, {buffer, 2999}};
    int file = MUST(open("data", O_RDWR | O_CREAT, 0600));
    MUST(ftruncate(file, 10000));
    long long start_ms = now_ms();
    EXPECT_EQ(writev(fd, pieces, COUNT_OF(pieces)), 10000);
    EXPECT_EQ(sendfile(fd, file, NULL, 50000), 10000);
    EXPECT(ms_since(start_ms) >= 185);
    EXPECT_EQ(recv(far_end, buffer, 20000, MSG_WAITALL), 20000);
    EXPECT_EQ(buffer[7000], '!');
    put(far_end, 10000);
    EXPECT_EQ(recv(fd, buffer, 10000, MSG_WAITALL), 10000);
}

SCENARIO(short_receives_lose_nothing, CHAOS("to=:7000 call=recv fail=short"))
{
    for (int i = 0; i < COUNT_OF(waits); i++) {
        int fd = connect_ends();
        struct waiter waiter = waiter_for(fd, i, POLLIN);
        put(far_end, 1000);
        EXPECT(await(&waiter, PATIENCE_MS));
        int first = take(fd);
        EXPECT_BETWEEN(first, 1, 999);
        MUST(shutdown(fd, SHUT_WR));
        close(far_end);
        EXPECT_EQ(first + read_to_the_end(&waiter), 1000);
    }
}

SCENARIO(download_is_reset_at_its_byte_once, CHAOS("to=:7000 fail=reset bytes=1000 first=1"))
{
    in_case("one that is too short to count");
    int fd = connect_ends();
    put(far_end, 999);
    EXPECT_EQ(take(fd), 999);
    in_case("the first that gets there, read through a duplicate too");
    fd = connect_ends();
    put(far_end, 5000);
    EXPECT_EQ(read(fd, buffer, 600), 600);
    EXPECT_EQ(read(MUST(dup(fd)), buffer, sizeof buffer), 400);
    EXPECT_ERRNO(take(fd), ECONNRESET);
    EXPECT_EQ(take(fd), 0);
    EXPECT_ERRNO(take(far_end), ECONNRESET);
    in_case("the next");
    fd = connect_ends();
    put(far_end, 5000);
    EXPECT_EQ(recv(fd, buffer, 5000, MSG_WAITALL), 5000);
}

SCENARIO(upload_is_cut_at_its_byte, CHAOS("to=:7000 fail=reset bytes=1000"))
{
    int fd = connect_ends();
    EXPECT_EQ(write(fd, buffer, 5000), 1000);
    EXPECT_EQ(take(far_end), 1000);
    EXPECT_ERRNO(write(fd, buffer, 5000), ECONNRESET);
}

AFTERWARDS(upload_is_cut_at_its_byte)
{
    EXPECT_ROW("send", DESTINATION, "injected=1 failed=1 last_error=ECONNRESET");
}

SCENARIO(early_end_outlasts_its_rule, FOLLOWED)
{
    int fd = connect_ends();
    set_rules("chaos to=:7000 fail=eof bytes=10");
    put(far_end, 100);
    EXPECT_EQ(take(fd), 10);
    EXPECT_EQ(take(fd), 0);
    set_rules("");
    EXPECT(poll_one(fd, POLLIN, 0) & POLLIN);
    EXPECT_EQ(take(fd), 0);
    EXPECT_EQ(read(fd, buffer, 1), 0);
}

SCENARIO(receive_error_waits_for_something_to_replace, CHAOS("to=:7000 call=recv fail=EIO first=1"))
{
    int fd = connect_ends();
    set_blocking(fd, false);
    EXPECT_ERRNO(take(fd), EAGAIN);
    put(far_end, 1);
    EXPECT_EQ(poll_one(fd, POLLIN, PATIENCE_MS), POLLIN);
    EXPECT_ERRNO(take(fd), EIO);
    EXPECT_EQ(take(fd), 1);
}

SCENARIO(error_of_a_dead_stream_leaves_it_dead, FOLLOWED)
{
    static const char *const names[] = {"EPIPE", "ECONNRESET", "ETIMEDOUT"};
    static const int errors[] = {EPIPE, ECONNRESET, ETIMEDOUT};
    for (int i = 0; i < COUNT_OF(errors); i++) {
        in_case(names[i]);
        int fd = connect_ends();
        set_rules(text("chaos to=:7000 call=send fail=%s first=1", names[i]));
        EXPECT_ERRNO(send(fd, "x", 1, MSG_NOSIGNAL), errors[i]);
        EXPECT(poll_one(fd, POLLIN, 0) & POLLHUP);
        EXPECT_EQ(take(fd), 0);
        EXPECT_ERRNO(send(fd, "x", 1, MSG_NOSIGNAL), EPIPE);
        EXPECT_ERRNO(take(far_end), ECONNRESET);
    }
}

SCENARIO(down_refuses_and_resets_and_ends, FOLLOWED)
{
    int idle = connect_ends();
    set_rules("chaos to=:7000 fail=down");
    EXPECT_ERRNO(dial(LOOPBACK, PORT), ECONNREFUSED);
    set_rules("");
    EXPECT_ERRNO(take(far_end), ECONNRESET);
    EXPECT_ERRNO(write(idle, "x", 1), ECONNRESET);
    put(connect_ends(), 1);
    EXPECT_EQ(take(far_end), 1);
}

static void *take_down(void *unused)
{
    await_sleeping_threads();
    set_rules("chaos to=:7000 fail=down");
    return unused;
}

SCENARIO(down_wakes_a_blocked_receive, FOLLOWED)
{
    int fd = connect_ends();
    pthread_t other = start_thread(take_down, NULL);
    EXPECT_ERRNO(take(fd), ECONNRESET);
    join_thread(other);
}

SCENARIO(down_wakes_every_endless_wait, "RETRY_ATTEMPTS=1 RETRY_CONFIG=rules RETRY_RELOAD=150ms")
{
    for (int i = 0; i < COUNT_OF(waits); i++) {
        set_rules("");
        sleep_ms(200);
        struct waiter waiter = waiter_for(connect_ends(), i, POLLIN);
        pthread_t other = start_thread(take_down, NULL);
        EXPECT(await(&waiter, 3600 * 1000) & POLLIN);
        EXPECT_ERRNO(take(waiter.fd), ECONNRESET);
        join_thread(other);
    }
}

SCENARIO(window_of_down_wakes_a_blocked_receive, CHAOS("to=:7000 fail=down after=2s"))
{
    EXPECT_ERRNO(take(connect_ends()), ECONNRESET);
}

SCENARIO(outage_that_the_program_slept_through_still_counts,
         CHAOS("to=:7000 fail=down after=2s for=10ms"))
{
    int fd = connect_ends();
    sleep_ms(2100);
    EXPECT_ERRNO(write(fd, "x", 1), ECONNRESET);
    put(connect_ends(), 1);
}

SCENARIO(listen_selects_accepted_connections, CHAOS("listen=:7000 fail=eof bytes=2"))
{
    int fd = connect_ends();
    put(fd, 5);
    put(far_end, 5);
    EXPECT_EQ(take(fd), 5);
    EXPECT_EQ(read(far_end, buffer, 5), 2);
    EXPECT_EQ(read(far_end, buffer, 5), 0);
}

AFTERWARDS(listen_selects_accepted_connections)
{
    EXPECT_ROW("recv", "listen:" DESTINATION, "injected=1");
}

SCENARIO(to_spares_the_clients_of_a_server, CHAOS("to=127.0.0.1 fail=eof"))
{
    int fd = connect_ends();
    put(fd, 1);
    EXPECT_EQ(take(far_end), 1);
    EXPECT_EQ(take(fd), 0);
}

SCENARIO(socket_pairs_and_files_are_spared, CHAOS("fail=stall; call=send latency=1h"))
{
    int pair[2];
    MUST(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair));
    put(pair[0], 1);
    EXPECT_EQ(poll_one(pair[1], POLLIN, PATIENCE_MS), POLLIN);
    EXPECT_EQ(take(pair[1]), 1);
    in_case("a file on the number of a stalled socket that was closed unseen");
    int fd = connect_ends();
    EXPECT_ERRNO(recv(fd, buffer, 1, MSG_DONTWAIT), EAGAIN);
    MUST(syscall(SYS_dup3, MUST(open("/dev/zero", O_RDONLY)), fd, 0));
    EXPECT_EQ(read(fd, buffer, 1), 1);
}

SCENARIO(socket_that_was_never_seen_to_connect_is_struck, CHAOS("to=:7000 call=recv fail=EIO"))
{
    int unseen = MUST(syscall(SYS_dup3, connect_ends(), 100, 0));
    EXPECT_ERRNO(read(unseen, buffer, 1), EIO);
}

SCENARIO(bad_pointers_under_a_rule_give_efault, CHAOS("call=send,recv bandwidth=1MB"))
{
    int fd = connect_ends();
    void *volatile bad = (void *)8;
    put(far_end, 1);
    EXPECT_ERRNO(writev(fd, bad, 1), EFAULT);
    EXPECT_ERRNO(readv(fd, bad, 1), EFAULT);
    EXPECT_ERRNO(sendmsg(fd, &(struct msghdr){.msg_iov = bad, .msg_iovlen = 1}, 0), EFAULT);
    EXPECT_ERRNO(sendto(socket_for(LOOPBACK, SOCK_DGRAM), "x", 1, 0, bad, 16), EFAULT);
}

SCENARIO(send_breaker_goes_by_peer_and_not_by_number,
         "RETRY_CHAOS='to=:7000 fail=ENOBUFS; to=:7001 fail=ENOBUFS first=1' RETRY_SEND_ATTEMPTS=2")
{
    int fd = connect_ends();
    listen_on(LOOPBACK, OTHER_PORT);
    for (int i = 0; i < 3; i++)
        EXPECT_ERRNO(send(fd, "x", 1, 0), ENOBUFS);
    close(fd);
    EXPECT_EQ(dial(LOOPBACK, OTHER_PORT), fd);
    put(fd, 1);
}

/* The copy keeps the first set alive, while its number goes to a second. */
SCENARIO(epoll_set_is_not_taken_for_an_earlier_one_on_its_number,
         CHAOS("to=:7000 call=recv latency=100ms"))
{
    int fd = connect_ends();
    int first = epoll_watching(fd, EPOLLIN);
    int copy = MUST(dup(first));
    close(first);
    EXPECT_EQ(new_epoll(), first);
    struct epoll_event other = {EPOLLIN, {.u64 = 7}};
    MUST(epoll_ctl(first, EPOLL_CTL_ADD, fd, &other));
    long long start_ms = now_ms();
    put(far_end, 1);
    EXPECT_EQ(next_events(copy, PATIENCE_MS), EPOLLIN);
    EXPECT(ms_since(start_ms) >= 100);
    EXPECT_EQ(epoll_wait(first, &other, 1, PATIENCE_MS), 1);
    EXPECT_EQ(other.data.u64, 7);
}
