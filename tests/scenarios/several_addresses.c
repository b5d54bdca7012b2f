/* Only the last usable address of a name gets the retries, so failing over costs nothing. */
#include "tests/support/scenario.h"

#include <netdb.h>

SCENARIO(localhost_fails_over_for_free, "")
{
    count_attempts(PORT);
    listen_on(LOOPBACK, PORT);
    MUST(dial_name("localhost", PORT));
}

AFTERWARDS(localhost_fails_over_for_free)
{
    EXPECT_EQ(attempts_seen(PORT), 2);
    EXPECT_ROW("connect", "localhost:7000", "calls=2 attempts=2 failed=1 succeeded=1 waited_ms=0");
    EXPECT_TEXT(scenario_stderr(), "");
}

static void *look_up_localhost(void *unused)
{
    struct addrinfo *answer;
    EXPECT_EQ(getaddrinfo("localhost", NULL, NULL, &answer), 0);
    freeaddrinfo(answer);
    return unused;
}

SCENARIO(pending_connect_fails_over_after_a_lookup_elsewhere, "")
{
    listen_on(LOOPBACK, PORT);
    join_thread(start_thread(look_up_localhost, NULL));
    EXPECT_EQ(await_outcome(begin_connect("::1", PORT)), ECONNREFUSED);
    await_connection(begin_connect(LOOPBACK, PORT), PORT);
}

AFTERWARDS(pending_connect_fails_over_after_a_lookup_elsewhere)
{
    EXPECT_ROW("connect", "localhost:7000", "calls=2 attempts=2");
    EXPECT_TEXT(scenario_stderr(), "");
}

SCENARIO(last_address_gets_the_retries, "")
{
    add_rule("output", "ip6 daddr ::1 tcp dport 7000 counter");
    start_late_server(200);
    expect_greeting(MUST(dial_name("localhost", PORT)));
    EXPECT_EQ(packets_counted("output"), 1);
}

AFTERWARDS(last_address_gets_the_retries)
{
    EXPECT_ROW("connect", "localhost:7000", "calls=2 failed=1 recovered=1");
}

SCENARIO(address_without_a_route_is_not_the_last, "")
{
    start_dns((struct dns_plan){.addresses = LOOPBACK " " FAR_IP " fd00::2"});
    listen_after_refusals(2, PORT);
    MUST(dial_name("db.test", PORT));
}

AFTERWARDS(address_without_a_route_is_not_the_last)
{
    EXPECT_ROW("connect", "db.test:7000", "calls=1 attempts=3 recovered=1");
}

SCENARIO(table_says_why_an_address_went_unretried, "RETRY_ATTEMPTS=3")
{
    EXPECT_ERRNO(dial_name("localhost", PORT), ECONNREFUSED);
}

AFTERWARDS(table_says_why_an_address_went_unretried)
{
    EXPECT_ROW("connect", "localhost:7000", "calls=2 attempts=4 failed=2");
    EXPECT_CONTAINS(scenario_stderr(), "each");
}

SCENARIO(each_address_is_retried_on_request, "RETRY_ADDRESSES=each")
{
    refuse_first(2, PORT);
    listen_on("::1", PORT);
    MUST(dial_name("localhost", PORT));
}

AFTERWARDS(each_address_is_retried_on_request)
{
    EXPECT_ROW("connect", "localhost:7000", "calls=1 attempts=3 recovered=1");
}

SCENARIO(gethostbyname_answers_fail_over_too, "")
{
    start_dns((struct dns_plan){.addresses = "127.0.0.2 127.0.0.3"});
    const struct hostent *host = gethostbyname("db.test");
    EXPECT(host);
    EXPECT_EQ(host->h_addr_list[0][3], 2);
    listen_on("127.0.0.3", PORT);
    EXPECT_ERRNO(dial("127.0.0.2", PORT), ECONNREFUSED);
    MUST(dial("127.0.0.3", PORT));
}

AFTERWARDS(gethostbyname_answers_fail_over_too)
{
    EXPECT_ROW("connect", "db.test:7000", "calls=2 attempts=2");
}
