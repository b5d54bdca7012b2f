/* With `resolve` or `startup`, a connect follows a peer that comes up on a new address. */
#include "tests/support/probes.h"
#include "tests/support/scenario.h"

#include <netdb.h>

#define NAME "db.test"
#define OLD_IP "127.0.0.2"
#define NEW_IP "127.0.0.3"

/* The program has looked the name up, and then the peer has moved. */
static struct dns *move_peer(const char *new_answer)
{
    struct dns *dns = start_dns((struct dns_plan){.addresses = OLD_IP});
    EXPECT_EQ(count_addresses(NAME), 1);
    change_dns_answer(dns, new_answer);
    start_server((struct server_plan){.ip = NEW_IP});
    return dns;
}

SCENARIO(blocking_connect_follows_a_name, "RETRY_RESOLVE=50ms")
{
    move_peer("::1 " NEW_IP);
    start_server((struct server_plan){.ip = "::1", .manner = SERVER_RESETS});
    expect_greeting(MUST(dial(OLD_IP, PORT)));
}

AFTERWARDS(blocking_connect_follows_a_name)
{
    EXPECT_ROW("connect", NAME ":7000", "calls=1 recovered=1");
    EXPECT_ROW("getaddrinfo", NAME, "calls=1");
}

SCENARIO(pending_connect_follows_a_name, "RETRY_RULES='to=" NAME " resolve=50ms'")
{
    move_peer(NEW_IP);
    int fd = begin_connect(OLD_IP, PORT);
    EXPECT_EQ(next_events(epoll_watching(fd, EPOLLOUT), PATIENCE_MS), EPOLLOUT);
    expect_greeting(fd);
}

SCENARIO(mapped_address_follows_a_name, "RETRY_RESOLVE=50ms")
{
    move_peer(NEW_IP);
    expect_greeting(MUST(dial("::ffff:" OLD_IP, PORT)));
}

SCENARIO(name_is_not_followed_by_default, "RETRY_DEADLINE=300ms")
{
    struct dns *dns = move_peer(NEW_IP);
    EXPECT(attempts_to(OLD_IP, PORT) > 1);
    EXPECT_EQ(dns->queries, 1);
}

SCENARIO(address_that_the_name_still_has_is_kept, "RETRY_RESOLVE=100ms RETRY_DEADLINE=500ms")
{
    struct dns *dns = move_peer(NEW_IP " " OLD_IP);
    long long start_ms = now_ms();
    EXPECT(attempts_to(OLD_IP, PORT) > 1);
    /* A lookup may ask once for each family. */
    EXPECT_BETWEEN(dns->queries - 1, 1, 2 * (ms_since(start_ms) / 100));
}

SCENARIO(failed_lookup_leaves_the_connect_its_address, "RETRY_RESOLVE=20ms")
{
    write_file("/etc/hosts", OLD_IP " " NAME "\n");
    EXPECT_EQ(count_addresses(NAME), 1);
    write_file("/etc/hosts", "");
    struct dns *dns = start_dns((struct dns_plan){.fault = DNS_NXDOMAIN});
    start_server((struct server_plan){.ip = OLD_IP, .late_ms = 600});
    expect_greeting(MUST(dial(OLD_IP, PORT)));
    EXPECT(dns->queries > 0);
}

SCENARIO(name_is_followed_while_its_old_address_is_silent, "RETRY_RESOLVE=50ms")
{
    add_rule("input", "ip daddr " OLD_IP " drop");
    move_peer(NEW_IP);
    expect_greeting(MUST(dial(OLD_IP, PORT)));
}

#define STARTUP "RETRY_DEADLINE=100ms RETRY_RULES='to=" NAME ":7000 startup=1m'"

SCENARIO(startup_waits_for_the_name_and_follows_it, STARTUP)
{
    add_rule("input", "ip daddr " OLD_IP " drop");
    struct dns *dns =
        start_dns((struct dns_plan){.fault = DNS_NXDOMAIN, .fault_ms = 300, .addresses = OLD_IP});
    EXPECT_EQ(count_addresses(NAME), 1);
    change_dns_answer(dns, NEW_IP);
    start_server((struct server_plan){.ip = NEW_IP});
    expect_greeting(MUST(dial(OLD_IP, PORT)));
}

SCENARIO(startup_ends_with_the_first_success, STARTUP)
{
    write_file("/etc/hosts", LOOPBACK " " NAME "\n");
    struct server *server = start_late_server(400);
    expect_greeting(MUST(dial_name(NAME, PORT)));
    stop_server(server);
    EXPECT_ERRNO(dial_name(NAME, PORT), ECONNREFUSED);
}

AFTERWARDS(startup_ends_with_the_first_success)
{
    EXPECT_CONTAINS(scenario_stderr(), "the deadline has passed (RETRY_DEADLINE)");
}

SCENARIO(missing_name_is_awaited_only_during_startup, "RETRY_DEADLINE=1h RETRY_STARTUP=2s")
{
    start_dns((struct dns_plan){.fault = DNS_NXDOMAIN});
    EXPECT_EQ(count_addresses(NAME), EAI_NONAME);
    EXPECT_EQ(count_addresses("later.test"), EAI_NONAME);
}

AFTERWARDS(missing_name_is_awaited_only_during_startup)
{
    EXPECT_ROW("getaddrinfo", NAME, "attempts>1");
    EXPECT_ROW("getaddrinfo", "later.test", "attempts=1");
}
