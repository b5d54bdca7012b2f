/* Parking leaves no mark on the socket, works on odd networks, and stands aside where it cannot. */
#include "tests/support/scenario.h"

#include <sched.h>

#ifndef IPPROTO_MPTCP
#define IPPROTO_MPTCP 262
#endif

static int new_socket(void)
{
    return socket_for(LOOPBACK, SOCK_STREAM | SOCK_NONBLOCK);
}

static void expect_recovery(int fd, const char *ip)
{
    EXPECT_ERRNO(connect_to(fd, ip, PORT), EINPROGRESS);
    EXPECT_EQ(poll_one(fd, POLLOUT, 50), 0);
    int listener = listen_on(ip, PORT);
    await_connection(fd, PORT);
    EXPECT_EQ(accept_all(listener), 1);
    close(listener);
}

static const struct {
    const char *name;
    int level;
    int option;
    int chosen;
} options[] = {
    {"IP_MINTTL", IPPROTO_IP, IP_MINTTL, 3},
    {"TCP_USER_TIMEOUT", IPPROTO_TCP, TCP_USER_TIMEOUT, 54321},
    {"TCP_SYNCNT", IPPROTO_TCP, TCP_SYNCNT, 5},
    {"TCP_MAXSEG", IPPROTO_TCP, TCP_MAXSEG, 900},
    {"TCP_WINDOW_CLAMP", IPPROTO_TCP, TCP_WINDOW_CLAMP, 20000},
    {"TCP_NODELAY", IPPROTO_TCP, TCP_NODELAY, 1},
};

static int socket_with_options(bool chosen)
{
    int fd = new_socket();
    for (int i = 0; chosen && i < COUNT_OF(options); i++)
        set_option(fd, options[i].level, options[i].option, options[i].chosen);
    return fd;
}

static void expect_like_a_first_attempt(bool chosen, bool blocking)
{
    require_parking();
    listen_after_refusals(3, PORT);
    int sockets[] = {socket_with_options(chosen), socket_with_options(chosen)};
    for (int i = 0; i < COUNT_OF(sockets); i++) {
        set_blocking(sockets[i], blocking);
        connect_to(sockets[i], LOOPBACK, PORT);
        await_connection(sockets[i], PORT);
    }
    for (int i = 0; i < COUNT_OF(options); i++) {
        in_case(options[i].name);
        EXPECT_EQ(get_option(sockets[0], options[i].level, options[i].option),
                  get_option(sockets[1], options[i].level, options[i].option));
    }
}

SCENARIO(default_options_survive_parking, "")
{
    expect_like_a_first_attempt(false, false);
}

SCENARIO(chosen_options_survive_parking, "")
{
    expect_like_a_first_attempt(true, false);
}

SCENARIO(chosen_options_survive_blocking_retries, "")
{
    expect_like_a_first_attempt(true, true);
}

SCENARIO(user_timeout_set_while_parked_survives, "")
{
    int fd = begin_connect(LOOPBACK, PORT);
    EXPECT_EQ(get_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT), 0);
    set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, 54321);
    EXPECT_EQ(poll_one(fd, POLLOUT, 50), 0);
    listen_on(LOOPBACK, PORT);
    await_connection(fd, PORT);
    EXPECT_EQ(get_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT), 54321);
}

static void expect_binding_kept(int port, bool blocking)
{
    int listener = listen_after_refusals(3, PORT);
    int fd = new_socket();
    bind_to(fd, "127.0.0.9", port);
    int bound_port = local_port(fd);
    set_blocking(fd, blocking);
    connect_to(fd, LOOPBACK, PORT);
    await_connection(fd, PORT);

    struct address seen = {.size = sizeof seen.v4};
    MUST(accept(listener, &seen.any, &seen.size));
    EXPECT_EQ(ntohs(seen.v4.sin_port), bound_port);
    EXPECT_EQ(seen.v4.sin_addr.s_addr, address_of("127.0.0.9", 0).v4.sin_addr.s_addr);
}

SCENARIO(chosen_port_survives_parking, "")
{
    expect_binding_kept(OTHER_PORT, false);
}

SCENARIO(port_from_bind_to_zero_survives_parking, "")
{
    expect_binding_kept(0, false);
}

SCENARIO(port_from_bind_to_zero_survives_blocking_retries, "")
{
    expect_binding_kept(0, true);
}

SCENARIO(ipv6_sockets_are_parked, "")
{
    int native = socket_for("::1", SOCK_STREAM | SOCK_NONBLOCK);
    expect_recovery(native, "::1");
    EXPECT_EQ(get_option(native, IPPROTO_IPV6, IPV6_MINHOPCOUNT), 0);
    expect_recovery(socket_for("::1", SOCK_STREAM | SOCK_NONBLOCK), "::ffff:" LOOPBACK);
}

SCENARIO(parking_needs_no_privilege, "")
{
    leave_out_if(running_under("qemu") || UNDER_TSAN, "its extra thread rules out unshare");
    MUST(unshare(CLONE_NEWUSER));
    expect_recovery(new_socket(), LOOPBACK);
}

SCENARIO(parking_works_behind_a_rejecting_firewall, "")
{
    add_rule("input", "tcp dport 0 reject with tcp reset");
    expect_recovery(new_socket(), LOOPBACK);
}

SCENARIO(parking_works_behind_a_dropping_firewall, "")
{
    add_rule("output", "tcp dport 0 drop");
    expect_recovery(new_socket(), LOOPBACK);
}

SCENARIO(parked_socket_sends_nothing_off_the_host, "RETRY_ATTEMPTS=3")
{
    require_parking();
    add_link();
    add_rule("output", "oifname != lo tcp dport 0 counter");
    int fd = new_socket();
    MUST(setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, LINK, sizeof LINK));
    EXPECT_ERRNO(connect_to(fd, FAR_IP, PORT), EINPROGRESS);
    EXPECT_EQ(await_outcome(fd), EHOSTUNREACH);
    EXPECT_EQ(packets_counted("output"), 0);
}

AFTERWARDS(parked_socket_sends_nothing_off_the_host)
{
    EXPECT_ROW("connect", FAR_IP ":7000", "attempts=3 failed=1");
}

/* The first attempt gets the other port. After that the kernel can only pick the server's own. */
SCENARIO(retry_never_connects_a_socket_to_itself, "RETRY_ATTEMPTS=5")
{
    set_sysctl("ipv4/ip_local_port_range", "7001 7001");
    int fd = begin_connect(LOOPBACK, PORT);
    set_sysctl("ipv4/ip_local_port_range", "7000 7000");
    EXPECT_EQ(await_outcome(fd), ECONNREFUSED);
}

static void narrow_ports_after_refusal(void *unused)
{
    (void)unused;
    await_refusal();
    set_sysctl("ipv4/ip_local_port_range", "7000 7000");
}

SCENARIO(blocking_retry_never_connects_a_socket_to_itself, "RETRY_ATTEMPTS=7")
{
    start_fixture(narrow_ports_after_refusal, NULL);
    EXPECT_ERRNO(dial(LOOPBACK, PORT), ECONNREFUSED);
}

static void expect_plain_refusal(int fd)
{
    EXPECT_ERRNO(connect_to(fd, LOOPBACK, PORT), EINPROGRESS);
    EXPECT_EQ(await_outcome(fd), ECONNREFUSED);
}

SCENARIO(highest_default_ttl_gets_the_real_error, "RETRY_DEADLINE=300ms")
{
    require_parking();
    set_sysctl("ipv4/ip_default_ttl", "255");
    int fd = new_socket();
    expect_plain_refusal(fd);
    EXPECT_EQ(get_option(fd, IPPROTO_IP, IP_MINTTL), 0);
}

SCENARIO(sockets_sharing_a_port_get_the_real_error, "RETRY_DEADLINE=300ms")
{
    int sockets[] = {new_socket(), new_socket()};
    for (int i = 0; i < COUNT_OF(sockets); i++) {
        set_option(sockets[i], SOL_SOCKET, SO_REUSEADDR, 1);
        bind_to(sockets[i], LOOPBACK, OTHER_PORT);
    }
    EXPECT_ERRNO(connect_to(sockets[0], LOOPBACK, PORT + 2), EINPROGRESS);
    expect_plain_refusal(sockets[1]);
    EXPECT_EQ(await_outcome(sockets[0]), ECONNREFUSED);
}

SCENARIO(multipath_socket_is_left_alone, "RETRY_DEADLINE=1h")
{
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, IPPROTO_MPTCP);
    leave_out_if(fd < 0, "this kernel has no MPTCP");
    expect_plain_refusal(fd);
}

SCENARIO(fast_open_socket_is_left_alone, "RETRY_DEADLINE=1h")
{
    int fd = new_socket();
    set_option(fd, IPPROTO_TCP, TCP_FASTOPEN_CONNECT, 1);
    expect_plain_refusal(fd);
}
