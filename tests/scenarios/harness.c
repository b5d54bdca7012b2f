/* The fixtures do what the other scenarios take them to do, with the library only forwarding. */
#include "tests/support/scenario.h"

SCENARIO(disabled_library_only_forwards, "RETRY_DISABLE=1 RETRY_ATTEMPTS=5 RETRY_STATS=always")
{
    count_attempts(PORT);
    refuse_first(2, PORT);
    start_server((struct server_plan){0});
    EXPECT_ERRNO(dial(LOOPBACK, PORT), ECONNREFUSED);
    EXPECT_EQ(await_outcome(begin_connect(LOOPBACK, PORT)), ECONNREFUSED);
    expect_greeting(MUST(dial(LOOPBACK, PORT)));
}

AFTERWARDS(disabled_library_only_forwards)
{
    EXPECT_EQ(attempts_seen(PORT), 3);
    EXPECT_TEXT(scenario_stderr(), "");
    EXPECT_EQ(report_rows(NULL, NULL), 0);
}

SCENARIO(sandbox_has_its_own_names, "RETRY_DISABLE=1")
{
    struct dns *dns = start_dns((struct dns_plan){.addresses = "127.0.0.2"});
    listen_on("127.0.0.2", PORT);
    listen_on("::1", OTHER_PORT);
    MUST(dial_name("db.test", PORT));
    MUST(dial_name("localhost", OTHER_PORT));
    change_dns_answer(dns, "127.0.0.3 ::1");
    EXPECT_ERRNO(dial_name("db.test", PORT), ECONNREFUSED);
    MUST(dial_name("db.test", OTHER_PORT));
    EXPECT_EQ(dns->queries, 6);
}

SCENARIO(late_server_waits_for_a_refusal, "RETRY_DISABLE=1")
{
    struct server *server = start_late_server(1);
    sleep_ms(50);
    EXPECT_ERRNO(dial(LOOPBACK, PORT), ECONNREFUSED);
    AWAIT(server->listening);
    expect_greeting(MUST(dial(LOOPBACK, PORT)));
    EXPECT_EQ(server->accepts, 1);
    stop_server(server);
    EXPECT_ERRNO(dial(LOOPBACK, PORT), ECONNREFUSED);
}

SCENARIO(link_has_no_neighbour, "RETRY_DISABLE=1")
{
    EXPECT_ERRNO(dial(FAR_IP, PORT), ENETUNREACH);
    add_link();
    EXPECT_ERRNO(dial(FAR_IP, PORT), EHOSTUNREACH);
    add_address(FAR_IP);
    EXPECT_ERRNO(dial(FAR_IP, PORT), ECONNREFUSED);
}
