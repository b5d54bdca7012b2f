/* Whole runs through every wrapper, healthy and retried. `make test-valgrind` runs this file. */
#include "tests/support/every_wrapper.h"
#include "tests/support/scenario.h"

SCENARIO(every_call_works_when_nothing_fails, "")
{
    use_every_wrapper(listen_on(LOOPBACK, PORT));
}

AFTERWARDS(every_call_works_when_nothing_fails)
{
    EXPECT_ROW("connect", NULL, "succeeded=8");
    EXPECT_NO_RETRY();
    EXPECT_LACKS(scenario_stderr(), "retryshim");
}

SCENARIO(every_call_recovers_from_injected_faults, EVERY_CALL_FAILS_ONCE
         "RETRY_LOG=log RETRY_LOG_LEVEL=debug RETRY_LOG_FORMAT=json RETRY_STATE=state "
         "RETRY_CONFIG=rules")
{
    write_file("rules", "retry to=localhost,127.0.0.0/8 resolve=1ms attempt_timeout=1m\n");
    use_every_wrapper(listen_on(LOOPBACK, PORT));
}

AFTERWARDS(every_call_recovers_from_injected_faults)
{
    expect_every_kind_recovered();
}

SCENARIO(every_call_recovers_from_real_failures, "RETRY_DEADLINE=1m RETRY_LOG_LEVEL=info")
{
    add_rule("input", "tcp dport 7000 tcp flags syn numgen inc mod 3 < 2 reject with tcp reset");
    start_dns((struct dns_plan){.fault = DNS_SERVFAIL, .fault_ms = 200});
    EXPECT(lookup_calls->finds("db.test"));
    use_every_wrapper(listen_on(LOOPBACK, PORT));
}

AFTERWARDS(every_call_recovers_from_real_failures)
{
    EXPECT_ROW("connect", NULL, "recovered=8 attempts=24");
}

SCENARIO(calls_that_give_up_or_are_abandoned_are_counted, "RETRY_ATTEMPTS=3")
{
    start_dns((struct dns_plan){.fault = DNS_SERVFAIL});
    EXPECT(!lookup_calls->finds("db.test"));
    EXPECT_ERRNO(dial(LOOPBACK, PORT), ECONNREFUSED);
    EXPECT_EQ(await_outcome(begin_connect(LOOPBACK, PORT)), ECONNREFUSED);
    begin_connect(LOOPBACK, PORT);
}

AFTERWARDS(calls_that_give_up_or_are_abandoned_are_counted)
{
    EXPECT_ROW("getaddrinfo", NULL, "failed=1 attempts=3");
    EXPECT_ROW("connect", NULL, "failed=2 abandoned=1");
}
