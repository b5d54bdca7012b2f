/* Injected connect failures arrive as real ones do, and never reach the server. */
#include "tests/support/scenario.h"

#define CHAOS(rules) "RETRY_ATTEMPTS=1 RETRY_CHAOS='" rules "'"

SCENARIO(injected_failures_sit_beneath_the_retries,
         "RETRY_LOG_LEVEL=info RETRY_CHAOS='fail=EHOSTUNREACH first=3'")
{
    count_attempts(PORT);
    listen_after_refusals(1, PORT);
    MUST(dial(LOOPBACK, PORT));
    EXPECT_EQ(attempts_seen(PORT), 2);
}

AFTERWARDS(injected_failures_sit_beneath_the_retries)
{
    EXPECT_ROW("connect", DESTINATION, "calls=1 attempts=5 injected=3 recovered=1");
    EXPECT_EQ(count_occurrences(scenario_stderr(), "failed with EHOSTUNREACH (injected);"), 3);
    EXPECT_EQ(count_occurrences(scenario_stderr(), "failed with ECONNREFUSED;"), 1);
}

SCENARIO(any_errno_can_be_injected_and_the_socket_can_connect_again,
         CHAOS("fail=EACCES first=1; fail=ETIMEDOUT first=2; call=connect fail=ENOMEM first=3"))
{
    int listener = listen_on(LOOPBACK, PORT);
    int fd = socket_for(LOOPBACK, SOCK_STREAM);
    EXPECT_ERRNO(connect_to(fd, LOOPBACK, PORT), EACCES);
    EXPECT_ERRNO(connect_to(fd, LOOPBACK, PORT), ETIMEDOUT);
    EXPECT_ERRNO(connect_to(fd, LOOPBACK, PORT), ENOMEM);
    EXPECT_EQ(accept_all(listener), 0);
    EXPECT_EQ(connect_to(fd, LOOPBACK, PORT), 0);
    accept_one(listener);
}

static const char *result_of(long result)
{
    return result < 0 ? strerror(errno) : text("%ld", result);
}

/* Everything a program can learn from a failed socket, starting with each way in turn. */
static const char *symptoms(int port, int first_way)
{
    int fd = begin_connect(LOOPBACK, port);
    const char *seen = text("epoll %x", next_events(epoll_watching(fd, ~0U >> 16), PATIENCE_MS));
    seen = text("%s, poll %x", seen, poll_one(fd, POLLIN | POLLOUT, 0));
    if (first_way == 1)
        seen = text("%s, connect %s", seen, result_of(connect_to(fd, LOOPBACK, port)));
    if (first_way == 2)
        seen = text("%s, send %s", seen, result_of(send(fd, "x", 1, MSG_NOSIGNAL)));
    if (first_way == 3)
        seen = text("%s, read %s", seen, result_of(read(fd, &(char){0}, 1)));
    seen = text("%s, error %d", seen, socket_error(fd));
    seen = text("%s, again %d", seen, socket_error(fd));
    return text("%s, peer %s", seen, result_of(peer_port(fd)));
}

SCENARIO(injected_refusal_looks_like_a_closed_port, CHAOS("to=:7000 fail=ECONNREFUSED"))
{
    count_attempts(PORT);
    listen_on(LOOPBACK, PORT);
    for (int way = 0; way < 4; way++)
        EXPECT_TEXT(symptoms(PORT, way), symptoms(OTHER_PORT, way));
    EXPECT_EQ(attempts_seen(PORT), 0);
}

SCENARIO(pending_connect_recovers_from_injected_failures, "RETRY_CHAOS='fail=EHOSTUNREACH first=2'")
{
    int listener = listen_on("::1", PORT);
    await_connection(begin_connect("::1", PORT), PORT);
    EXPECT_EQ(accept_all(listener), 1);
}

SCENARIO(latency_delays_a_connect_but_not_the_loop,
         CHAOS("to=:7000 latency=1s; latency=500ms..600ms"))
{
    require_parking();
    int listener = listen_on(LOOPBACK, PORT);
    long long start_ms = now_ms();
    int fd = begin_connect(LOOPBACK, PORT);
    expect_connecting(fd);
    EXPECT_EQ(accept_all(listener), 0);
    await_connection(fd, PORT);
    EXPECT(ms_since(start_ms) >= 1500);
}

AFTERWARDS(latency_delays_a_connect_but_not_the_loop)
{
    EXPECT_ROW("connect", DESTINATION, "succeeded=1 injected=1 waited_ms=0");
}

SCENARIO(latency_comes_before_the_failure, CHAOS("latency=200ms fail=EHOSTUNREACH"))
{
    long long start_ms = now_ms();
    EXPECT_ERRNO(dial(LOOPBACK, PORT), EHOSTUNREACH);
    EXPECT_EQ(await_outcome(begin_connect(LOOPBACK, PORT)), EHOSTUNREACH);
    EXPECT(ms_since(start_ms) >= 400);
}

SCENARIO(hang_lasts_until_the_programs_own_limit, CHAOS("fail=hang"))
{
    int listener = listen_on(LOOPBACK, PORT);
    int pending = begin_connect(LOOPBACK, PORT);
    EXPECT_EQ(poll_one(pending, POLLOUT, 1500), 0);
    expect_connecting(pending);

    int fd = socket_for(LOOPBACK, SOCK_STREAM);
    set_timeout(fd, SO_SNDTIMEO, 100);
    EXPECT_ERRNO(connect_to(fd, LOOPBACK, PORT), EINPROGRESS);
    fd = socket_for(LOOPBACK, SOCK_STREAM);
    set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, 100);
    EXPECT_ERRNO(connect_to(fd, LOOPBACK, PORT), ETIMEDOUT);
    start_alarms(50, 0);
    EXPECT_ERRNO(dial(LOOPBACK, PORT), EINTR);
    stop_alarms();
    EXPECT_EQ(accept_all(listener), 0);
}

SCENARIO(attempt_timeout_drops_an_injected_hang,
         "RETRY_ATTEMPT_TIMEOUT=200ms RETRY_CHAOS='fail=hang first=2'")
{
    listen_on(LOOPBACK, PORT);
    MUST(dial(LOOPBACK, PORT));
}

AFTERWARDS(attempt_timeout_drops_an_injected_hang)
{
    EXPECT_ROW("connect", DESTINATION, "attempts=3 injected=2 recovered=1 last_error=ETIMEDOUT");
}

SCENARIO(datagram_connect_is_never_struck, CHAOS("fail=ECONNREFUSED"))
{
    EXPECT_EQ(connect_to(socket_for(LOOPBACK, SOCK_DGRAM), LOOPBACK, PORT), 0);
    listen_on(LOOPBACK, PORT);
    EXPECT_ERRNO(dial(LOOPBACK, PORT), ECONNREFUSED);
}

static void expect_strikes(const char *pattern)
{
    char *seen = text("%s", pattern);
    for (char *mark = seen; *mark; mark++)
        *mark = dial(LOOPBACK, PORT) < 0 ? 'x' : '.';
    EXPECT_TEXT(seen, pattern);
}

SCENARIO(first_and_every_count_matching_attempts,
         CHAOS("to=:7000 fail=EIO first=1; to=:7000 fail=EIO every=3"))
{
    listen_on(LOOPBACK, PORT);
    EXPECT_ERRNO(dial(LOOPBACK, OTHER_PORT), ECONNREFUSED);
    expect_strikes("x.x..x..x");
}

static long long await_strike(bool is_struck)
{
    AWAIT((dial(LOOPBACK, PORT) < 0 && errno == EIO) == is_struck);
    return now_ms();
}

SCENARIO(window_opens_closes_and_opens_again,
         CHAOS("fail=EIO after=1500ms for=700ms period=1500ms"))
{
    EXPECT_ERRNO(dial(LOOPBACK, PORT), ECONNREFUSED);
    long long opened_ms = await_strike(true);
    await_strike(false);
    EXPECT(await_strike(true) - opened_ms >= 800);
}
