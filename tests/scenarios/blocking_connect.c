/* A blocking connect: what is retried, what is not, and what the program gets in the end. */
#include "tests/support/scenario.h"

#include <sys/un.h>

SCENARIO(healthy_run_is_unchanged, "")
{
    int listener = listen_on(LOOPBACK, PORT);
    errno = EDOM;
    int fd = MUST(dial(LOOPBACK, PORT));
    EXPECT_EQ(send(fd, "x", 1, 0), 1);
    EXPECT_EQ(errno, EDOM);
    await_connection(begin_connect(LOOPBACK, PORT), PORT);
    EXPECT_EQ(accept_all(listener), 2);
}

AFTERWARDS(healthy_run_is_unchanged)
{
    EXPECT_TEXT(scenario_stderr(), "");
    EXPECT_TEXT(read_file(STDOUT_FILE), "");
    EXPECT_ROW("connect", DESTINATION, "calls=2 attempts=2 succeeded=2 waited_ms=0 last_error=");
}

SCENARIO(late_server_is_reached, "")
{
    count_attempts(PORT);
    struct server *server = start_late_server(300);
    expect_greeting(MUST(dial(LOOPBACK, PORT)));
    EXPECT_EQ(server->accepts, 1);
}

AFTERWARDS(late_server_is_reached)
{
    EXPECT_ROW("connect", DESTINATION, "calls=1 recovered=1 injected=0 last_error=ECONNREFUSED");
    EXPECT_ROW("connect", DESTINATION, text("attempts=%d attempts>1", attempts_seen(PORT)));
}

SCENARIO(ipv6_and_mapped_addresses_are_retried, "RETRY_FAILOVER=off")
{
    refuse_first(2, PORT);
    listen_on("::1", PORT);
    EXPECT_EQ(peer_port(dial("::1", PORT)), PORT);
    listen_after_refusals(3, OTHER_PORT);
    EXPECT_EQ(peer_port(dial("::ffff:" LOOPBACK, OTHER_PORT)), OTHER_PORT);
}

AFTERWARDS(ipv6_and_mapped_addresses_are_retried)
{
    EXPECT_ROW("connect", "[::1]:7000", "attempts=3 recovered=1");
    EXPECT_ROW("connect", "127.0.0.1:7001", "attempts=4 recovered=1");
}

SCENARIO(giving_up_returns_the_last_error, "RETRY_ATTEMPTS=4")
{
    add_link();
    add_address(FAR_IP);
    treat_first(2, PORT, "reject with icmp type net-unreachable");
    EXPECT_ERRNO(dial(FAR_IP, PORT), ECONNREFUSED);
}

AFTERWARDS(giving_up_returns_the_last_error)
{
    EXPECT_ROW("connect", FAR_IP ":7000", "attempts=4 failed=1 last_error=ECONNREFUSED");
}

SCENARIO(each_call_counts_afresh, "RETRY_ATTEMPTS=3")
{
    listen_after_refusals(5, PORT);
    int fd = socket_for(LOOPBACK, SOCK_STREAM);
    EXPECT_ERRNO(connect_to(fd, LOOPBACK, PORT), ECONNREFUSED);
    EXPECT_EQ(connect_to(fd, LOOPBACK, PORT), 0);
    EXPECT_ERRNO(connect_to(fd, LOOPBACK, PORT), EISCONN);
}

AFTERWARDS(each_call_counts_afresh)
{
    EXPECT_ROW("connect", DESTINATION, "calls=2 attempts=6 failed=1 recovered=1");
}

static void add_route_later(void *unused)
{
    (void)unused;
    AWAIT(kernel_count("Ip", "OutNoRoutes") > 1);
    add_address(FAR_IP);
}

SCENARIO(blocking_connect_waits_for_a_route, "")
{
    listen_on("0.0.0.0", PORT);
    start_fixture(add_route_later, NULL);
    EXPECT_EQ(peer_port(dial(FAR_IP, PORT)), PORT);
}

AFTERWARDS(blocking_connect_waits_for_a_route)
{
    EXPECT_ROW("connect", FAR_IP ":7000", "recovered=1 last_error=ENETUNREACH");
}

SCENARIO(exhausted_local_ports_are_retried, "RETRY_ATTEMPTS=3")
{
    set_sysctl("ipv4/ip_local_port_range", "40000 40000");
    listen_on(LOOPBACK, PORT);
    MUST(dial(LOOPBACK, PORT));
    EXPECT_ERRNO(dial(LOOPBACK, PORT), EADDRNOTAVAIL);
}

AFTERWARDS(exhausted_local_ports_are_retried)
{
    EXPECT_ROW("connect", DESTINATION, "calls=2 attempts=4 last_error=EADDRNOTAVAIL");
}

SCENARIO(silent_handshake_is_dropped_and_retried, "RETRY_ATTEMPT_TIMEOUT=100ms")
{
    int listener = listen_on(LOOPBACK, PORT);
    treat_first(3, PORT, "drop");
    int fd = MUST(dial(LOOPBACK, PORT));
    EXPECT_EQ(accept_all(listener), 1);
    EXPECT_EQ(get_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT), 0);
    EXPECT_EQ(get_option(fd, SOL_SOCKET, SO_SNDTIMEO), 0);
}

AFTERWARDS(silent_handshake_is_dropped_and_retried)
{
    EXPECT_ROW("connect", DESTINATION, "attempts>1 recovered=1 last_error=ETIMEDOUT");
}

SCENARIO(silent_port_ends_as_a_timeout, "RETRY_ATTEMPT_TIMEOUT=50ms RETRY_ATTEMPTS=2")
{
    silence(PORT);
    EXPECT_ERRNO(dial(LOOPBACK, PORT), ETIMEDOUT);
    EXPECT_EQ(await_outcome(begin_connect(LOOPBACK, PORT)), ETIMEDOUT);
}

AFTERWARDS(silent_port_ends_as_a_timeout)
{
    EXPECT_ROW("connect", DESTINATION, "attempts=4 failed=2 last_error=ETIMEDOUT");
}

/* The kernel sends the SYN again after a second. */
SCENARIO(deadline_never_cuts_an_attempt, "RETRY_DEADLINE=50ms")
{
    listen_on(LOOPBACK, PORT);
    treat_first(1, PORT, "drop");
    MUST(dial(LOOPBACK, PORT));
}

AFTERWARDS(deadline_never_cuts_an_attempt)
{
    EXPECT_ROW("connect", DESTINATION, "attempts=1 succeeded=1");
}

SCENARIO(lasting_errors_are_not_retried, "")
{
    must_run("ip route add prohibit " FAR_IP);
    EXPECT_ERRNO(dial(FAR_IP, PORT), EACCES);
    EXPECT_ERRNO(connect_to(socket_for(FAR_IP, SOCK_STREAM | SOCK_NONBLOCK), FAR_IP, PORT), EACCES);
}

AFTERWARDS(lasting_errors_are_not_retried)
{
    EXPECT_ROW("connect", FAR_IP ":7000", "calls=2 attempts=2 failed=2 last_error=EACCES");
}

SCENARIO(missing_ipv6_is_not_waited_for, "")
{
    const char *unrouted = "fd00::2";
    EXPECT_ERRNO(dial(unrouted, PORT), ENETUNREACH);
    int fd = socket_for(unrouted, SOCK_STREAM | SOCK_NONBLOCK);
    EXPECT_ERRNO(connect_to(fd, unrouted, PORT), ENETUNREACH);
}

AFTERWARDS(missing_ipv6_is_not_waited_for)
{
    EXPECT_ROW("connect", "[fd00::2]:7000", "calls=2 attempts=2");
    EXPECT_TEXT(scenario_stderr(), "");
}

SCENARIO(datagram_connect_is_never_retried, "RETRY_ON=any")
{
    EXPECT_ERRNO(connect_to(socket_for(FAR_IP, SOCK_DGRAM), FAR_IP, PORT), ENETUNREACH);
    EXPECT_EQ(kernel_count("Ip", "OutNoRoutes"), 1);
}

SCENARIO(unix_probes_fail_at_once, "RETRY_ON=any")
{
    struct sockaddr_un path = {AF_UNIX, "agent"};
    int fd = MUST(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0));
    EXPECT_ERRNO(connect(fd, (struct sockaddr *)&path, sizeof path), ENOENT);

    int listener = MUST(socket(AF_UNIX, SOCK_STREAM, 0));
    MUST(bind(listener, (struct sockaddr *)&path, sizeof path));
    EXPECT_ERRNO(connect(fd, (struct sockaddr *)&path, sizeof path), ECONNREFUSED);

    MUST(listen(listener, 0));
    MUST(connect(MUST(socket(AF_UNIX, SOCK_STREAM, 0)), (struct sockaddr *)&path, sizeof path));
    EXPECT_ERRNO(connect(fd, (struct sockaddr *)&path, sizeof path), EAGAIN);
}

AFTERWARDS(unix_probes_fail_at_once)
{
    EXPECT_NO_RETRY();
    EXPECT_TEXT(scenario_stderr(), "");
}
