/* An address is retried only while no other address of its name would take the call. */
#include "tests/support/probes.h"
#include "tests/support/scenario.h"

#include <netdb.h>

SCENARIO(localhost_fails_over_for_free, "")
{
    int listener = listen_on(LOOPBACK, PORT);
    MUST(dial_name("localhost", PORT));
    in_case("the probe is never accepted");
    sleep_ms(300);
    EXPECT_EQ(accept_all(listener), 1);
    EXPECT_EQ(kernel_count("Tcp", "PassiveOpens"), 1);
}

AFTERWARDS(localhost_fails_over_for_free)
{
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

SCENARIO(waiting_call_gets_its_error_once_another_address_is_up,
         "RETRY_DEADLINE=1m RETRY_DELAY=30s")
{
    start_late_server(200);
    long long start_ms = now_ms();
    expect_greeting(MUST(dial_name("localhost", PORT)));
    EXPECT(ms_since(start_ms) < PATIENCE_MS);
}

AFTERWARDS(waiting_call_gets_its_error_once_another_address_is_up)
{
    EXPECT_ROW("connect", "localhost:7000", "calls=2 failed=1 recovered=1");
    EXPECT_CONTAINS(scenario_stderr(), "not retried: another of the name's addresses");
}

SCENARIO(late_server_on_the_first_address_alone_is_reached, "")
{
    start_server((struct server_plan){.ip = "::1", .late_ms = 200});
    expect_greeting(MUST(dial_name("localhost", PORT)));
}

AFTERWARDS(late_server_on_the_first_address_alone_is_reached)
{
    EXPECT_ROW("connect", "localhost:7000", "calls=1 recovered=1");
}

SCENARIO(client_that_tries_one_address_is_rescued, "")
{
    start_dns((struct dns_plan){.addresses = "127.0.0.2 127.0.0.3"});
    EXPECT_EQ(count_addresses("db.test"), 2);
    start_server((struct server_plan){.ip = "0.0.0.0", .late_ms = 200});
    expect_greeting(MUST(dial("127.0.0.2", PORT)));
}

SCENARIO(addresses_stand_in_for_each_other_in_any_order, "RETRY_DEADLINE=1m")
{
    start_dns((struct dns_plan){.addresses = "127.0.0.2 127.0.0.3"});
    EXPECT_EQ(count_addresses("db.test"), 2);
    listen_on("127.0.0.2", PORT);
    EXPECT_ERRNO(dial("127.0.0.3", PORT), ECONNREFUSED);
}

AFTERWARDS(addresses_stand_in_for_each_other_in_any_order)
{
    EXPECT_NO_RETRY();
}

SCENARIO(addresses_share_one_deadline, "RETRY_DEADLINE=300ms")
{
    start_dns((struct dns_plan){.addresses = "127.0.0.2 127.0.0.3 127.0.0.4"});
    for (int round = 0; round < 2; round++) {
        long long start_ms = now_ms();
        EXPECT_ERRNO(dial_name("db.test", PORT), ECONNREFUSED);
        EXPECT(ms_since(start_ms) >= 300);
    }
}

AFTERWARDS(addresses_share_one_deadline)
{
    EXPECT_ROW("connect", "db.test:7000", "calls=6 failed=6");
    EXPECT_EQ(count_occurrences(scenario_stderr(), "gave up"), 2);
}

SCENARIO(address_that_the_program_has_left_behind_is_no_stand_in, "")
{
    start_dns((struct dns_plan){.addresses = "127.0.0.2 127.0.0.3"});
    EXPECT_EQ(count_addresses("db.test"), 2);
    int second = listen_on("127.0.0.3", PORT);
    EXPECT_ERRNO(dial("127.0.0.2", PORT), ECONNREFUSED);
    close(second);
    listen_on("127.0.0.2", PORT);
    int fd = begin_connect("127.0.0.3", PORT);
    EXPECT_EQ(poll_one(fd, POLLOUT, 300), 0);
    listen_on("127.0.0.3", PORT);
    await_connection(fd, PORT);
}

SCENARIO(address_that_does_not_answer_is_left_to_the_program, "RETRY_DEADLINE=1m")
{
    add_rule("input", "ip daddr 127.0.0.3 drop");
    start_dns((struct dns_plan){.addresses = "127.0.0.2 127.0.0.3"});
    EXPECT_EQ(count_addresses("db.test"), 2);
    EXPECT_EQ(await_outcome(begin_connect("127.0.0.2", PORT)), ECONNREFUSED);
}

SCENARIO(rule_for_a_name_or_a_block_leaves_failover_alone,
         "RETRY_RULES='to=localhost,::/0 attempts=3; to=[::1]:7001 attempts=4'")
{
    listen_on(LOOPBACK, PORT);
    listen_on(LOOPBACK, OTHER_PORT);
    MUST(dial_name("localhost", PORT));
    MUST(dial_name("localhost", OTHER_PORT));
}

AFTERWARDS(rule_for_a_name_or_a_block_leaves_failover_alone)
{
    EXPECT_ROW("connect", "localhost:7000", "calls=2 attempts=2");
    EXPECT_ROW("connect", "localhost:7001", "calls=2 attempts=5");
}

SCENARIO(address_without_a_route_is_no_stand_in, "")
{
    start_dns((struct dns_plan){.addresses = LOOPBACK " " FAR_IP " fd00::2"});
    listen_after_refusals(2, PORT);
    MUST(dial_name("db.test", PORT));
}

AFTERWARDS(address_without_a_route_is_no_stand_in)
{
    EXPECT_ROW("connect", "db.test:7000", "calls=1 attempts=3 recovered=1");
}

SCENARIO(addresses_share_one_count_of_retries, "RETRY_ATTEMPTS=3")
{
    EXPECT_ERRNO(dial_name("localhost", PORT), ECONNREFUSED);
}

AFTERWARDS(addresses_share_one_count_of_retries)
{
    EXPECT_ROW("connect", "localhost:7000", "calls=2 attempts=4 failed=2");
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
