/* Injected lookup failures. */
#include "tests/support/probes.h"
#include "tests/support/scenario.h"

#include <netdb.h>

SCENARIO(injected_lookup_failures_never_reach_the_resolver,
         "RETRY_CHAOS='to=db.test:5432 fail=EAI_AGAIN first=2'")
{
    struct dns *dns = start_dns((struct dns_plan){0});
    EXPECT_EQ(count_addresses("other.test"), 1);
    EXPECT_EQ(count_addresses("db.test"), 1);
    EXPECT_EQ(dns->queries, 2);
}

AFTERWARDS(injected_lookup_failures_never_reach_the_resolver)
{
    EXPECT_ROW("getaddrinfo", "db.test", "attempts=3 injected=2 recovered=1");
    EXPECT_ROW("getaddrinfo", "other.test", "attempts=1 injected=0");
}

SCENARIO(each_lookup_call_reports_a_fault_in_its_own_way,
         "RETRY_ATTEMPTS=1 RETRY_CHAOS='to=gone fail=EAI_NONAME; to=flaky fail=EAI_AGAIN; "
         "call=getaddrinfo fail=EMFILE'")
{
    write_file("/etc/hosts", LOOPBACK " gone flaky db\n");
    EXPECT_EQ(count_addresses("gone"), EAI_NONAME);
    EXPECT(!gethostbyname("gone") && h_errno == HOST_NOT_FOUND);
    EXPECT(!gethostbyname2("flaky", AF_INET) && h_errno == TRY_AGAIN);
    EXPECT(count_addresses("db") == EAI_SYSTEM && errno == EMFILE);

    struct hostent entry;
    struct hostent *found = &entry;
    int error;
    gethostbyname_r("flaky", &entry, (char[1024]){0}, 1024, &found, &error);
    EXPECT(!found && error == TRY_AGAIN);
}

SCENARIO(numeric_lookup_is_never_struck, "RETRY_ATTEMPTS=1 RETRY_CHAOS=fail=EAI_AGAIN")
{
    EXPECT_EQ(count_addresses(LOOPBACK), 1);
    EXPECT(gethostbyname(LOOPBACK));
    EXPECT_EQ(count_addresses("localhost"), EAI_AGAIN);
}

AFTERWARDS(numeric_lookup_is_never_struck)
{
    EXPECT_ROW("getaddrinfo", NULL, "calls=1 injected=1");
}

SCENARIO(latency_delays_a_lookup, "RETRY_CHAOS='call=getaddrinfo latency=200ms'")
{
    write_file("/etc/hosts", LOOPBACK " db\n");
    long long start_ms = now_ms();
    EXPECT_EQ(count_addresses("db"), 1);
    EXPECT(ms_since(start_ms) >= 200);
}
