/* A connect that repeats a healthy one is only counted. Whatever changes in between must show. */
#include "tests/support/scenario.h"

#include <netdb.h>
#include <sys/mman.h>

enum {
    REPEATS = 20
};

/* Both kinds, since each is remembered apart. */
static void repeat(int listener, const char *ip, int port)
{
    for (int i = 0; i < REPEATS / 2; i++) {
        int fd = begin_connect(ip, port);
        await_connection(fd, port);
        close(fd);
        close(MUST(dial(ip, port)));
        EXPECT_EQ(accept_all(listener), 2);
    }
}

static void look_up(const char *name)
{
    struct addrinfo *answer;
    EXPECT_EQ(getaddrinfo(name, NULL, &(struct addrinfo){.ai_family = AF_INET}, &answer), 0);
    freeaddrinfo(answer);
}

SCENARIO(repeats_are_counted_under_their_own_address_and_port, "RETRY_STATS=always")
{
    int listener = listen_on("::", PORT);
    repeat(listener, "::ffff:127.0.0.2", PORT);
    repeat(listener, "::ffff:127.0.0.3", PORT);
    repeat(listener, LOOPBACK, PORT);
    repeat(listen_on(LOOPBACK, OTHER_PORT), LOOPBACK, OTHER_PORT);
}

AFTERWARDS(repeats_are_counted_under_their_own_address_and_port)
{
    const char *rows[] = {"127.0.0.2:7000", "127.0.0.3:7000", DESTINATION, "127.0.0.1:7001"};
    for (int i = 0; i < COUNT_OF(rows); i++)
        EXPECT_ROW("connect", rows[i], "calls=20 succeeded=20");
}

static void *look_up_second(void *unused)
{
    look_up("second.test");
    return unused;
}

SCENARIO(lookup_in_another_thread_gives_repeats_their_name, "RETRY_STATS=always")
{
    write_file("/etc/hosts", LOOPBACK " first.test second.test\n");
    int listener = listen_on(LOOPBACK, PORT);
    repeat(listener, LOOPBACK, PORT);
    join_thread(start_thread(look_up_second, NULL));
    repeat(listener, LOOPBACK, PORT);
    look_up("first.test");
    repeat(listener, LOOPBACK, PORT);
}

AFTERWARDS(lookup_in_another_thread_gives_repeats_their_name)
{
    const char *rows[] = {DESTINATION, "first.test:7000", "second.test:7000"};
    for (int i = 0; i < COUNT_OF(rows); i++)
        EXPECT_ROW("connect", rows[i], "calls=20 succeeded=20");
}

SCENARIO(datagram_connect_is_no_repeat_of_a_stream_one, "RETRY_STATS=always")
{
    repeat(listen_on(LOOPBACK, PORT), LOOPBACK, PORT);
    MUST(connect_to(socket_for(LOOPBACK, SOCK_DGRAM), LOOPBACK, PORT));
}

AFTERWARDS(datagram_connect_is_no_repeat_of_a_stream_one)
{
    EXPECT_ROW("connect", DESTINATION, "calls=20");
}

SCENARIO(repeat_that_is_refused_is_retried, "RETRY_DEADLINE=1m")
{
    require_parking();
    int listener = listen_on(LOOPBACK, PORT);
    repeat(listener, LOOPBACK, PORT);
    close(listener);
    int fd = begin_connect(LOOPBACK, PORT);
    int epoll = epoll_watching(fd, EPOLLOUT);
    EXPECT_EQ(next_events(epoll, 100), 0);
    listen_on(LOOPBACK, PORT);
    EXPECT_EQ(next_events(epoll, PATIENCE_MS), EPOLLOUT);
}

AFTERWARDS(repeat_that_is_refused_is_retried)
{
    EXPECT_ROW("connect", DESTINATION, "calls=21 succeeded=20 recovered=1");
}

SCENARIO(repeat_that_is_only_awaited_for_reading_is_a_success, "RETRY_STATS=always")
{
    int listener = listen_on(LOOPBACK, PORT);
    for (int i = 0; i < REPEATS; i++) {
        int fd = begin_connect(LOOPBACK, PORT);
        int epoll = epoll_watching(fd, EPOLLIN);
        close(accept_one(listener));
        EXPECT_EQ(next_events(epoll, PATIENCE_MS), EPOLLIN);
        close(fd);
        close(epoll);
    }
}

AFTERWARDS(repeat_that_is_only_awaited_for_reading_is_a_success)
{
    EXPECT_ROW("connect", DESTINATION, "calls=20 succeeded=20");
}

SCENARIO(address_that_is_no_longer_readable_gives_efault, "RETRY_ATTEMPT_TIMEOUT=1m")
{
    listen_on(LOOPBACK, PORT);
    struct address *peer = shared_memory(sizeof *peer);
    *peer = address_of(LOOPBACK, PORT);
    socklen_t size = peer->size;
    MUST(connect(socket_for(LOOPBACK, SOCK_STREAM), &peer->any, size));
    MUST(mprotect(peer, sizeof *peer, PROT_NONE));
    EXPECT_ERRNO(connect(socket_for(LOOPBACK, SOCK_STREAM), &peer->any, size), EFAULT);
}
