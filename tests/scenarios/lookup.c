/* Name lookups, against a real exchange with a DNS server. */
#include "tests/support/scenario.h"

#include <netdb.h>

#define NAME "db.test"

static int look_up(const char *name)
{
    struct addrinfo hints = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
    struct addrinfo *answer;
    int error = getaddrinfo(name, NULL, &hints, &answer);
    if (error == 0) {
        EXPECT_EQ(ntohl(((struct sockaddr_in *)answer->ai_addr)->sin_addr.s_addr), INADDR_LOOPBACK);
        freeaddrinfo(answer);
    }
    return error;
}

/* Over a second, since musl itself waits that long before it reports any of these. */
static void expect_to_outlast(enum dns_fault fault)
{
    start_dns((struct dns_plan){.fault = fault, .fault_ms = 1200});
    EXPECT_EQ(look_up(NAME), 0);
}

#define OUTAGE_SCENARIO(id, fault)                                                   \
    SCENARIO(id, "")                                                                 \
    {                                                                                \
        expect_to_outlast(fault);                                                    \
    }                                                                                \
    AFTERWARDS(id)                                                                   \
    {                                                                                \
        EXPECT_ROW("getaddrinfo", NAME, "calls=1 recovered=1 last_error=EAI_AGAIN"); \
    }

OUTAGE_SCENARIO(lookup_outlasts_a_resolver_that_is_down, DNS_DOWN)
OUTAGE_SCENARIO(lookup_outlasts_servfail, DNS_SERVFAIL)

SCENARIO(lookup_gives_up_with_the_real_error, "RETRY_ATTEMPTS=3")
{
    struct dns *dns = start_dns((struct dns_plan){.fault = DNS_REFUSED});
    EXPECT_EQ(look_up(NAME "."), EAI_AGAIN);
    EXPECT_EQ(dns->queries, 3);
}

AFTERWARDS(lookup_gives_up_with_the_real_error)
{
    EXPECT_ROW("getaddrinfo", NULL, "calls=1 attempts=3 failed=1 last_error=EAI_AGAIN");
}

SCENARIO(slow_first_lookup_still_gets_one_retry, "RETRY_DEADLINE=100ms")
{
    start_dns((struct dns_plan){.fault = DNS_SILENT});
    EXPECT_EQ(look_up(NAME "."), EAI_AGAIN);
}

AFTERWARDS(slow_first_lookup_still_gets_one_retry)
{
    EXPECT_ROW("getaddrinfo", NULL, "calls=1 attempts=2 failed=1");
}

SCENARIO(unknown_name_fails_at_once, "")
{
    start_dns((struct dns_plan){.fault = DNS_NXDOMAIN});
    EXPECT_EQ(look_up(NAME), EAI_NONAME);
}

AFTERWARDS(unknown_name_fails_at_once)
{
    EXPECT_ROW("getaddrinfo", NAME, "attempts=1 failed=1 last_error=EAI_NONAME");
    EXPECT_TEXT(scenario_stderr(), "");
}

SCENARIO(unknown_name_is_awaited_on_request, "RETRY_ON=+EAI_NONAME")
{
    start_dns((struct dns_plan){.fault = DNS_NXDOMAIN, .fault_ms = 300});
    EXPECT_EQ(look_up(NAME), 0);
}

AFTERWARDS(unknown_name_is_awaited_on_request)
{
    EXPECT_ROW("getaddrinfo", NAME, "calls=1 recovered=1 last_error=EAI_NONAME");
}

SCENARIO(stale_errno_does_not_cause_a_lookup_retry, "RETRY_ON=ENOMEM,ECONNREFUSED")
{
    start_dns((struct dns_plan){.fault = DNS_NXDOMAIN});
    errno = ENOMEM;
    EXPECT_EQ(look_up(NAME), EAI_NONAME);
}

AFTERWARDS(stale_errno_does_not_cause_a_lookup_retry)
{
    EXPECT_ROW("getaddrinfo", NAME, "attempts=1");
}

SCENARIO(numeric_lookups_are_not_counted, "RETRY_ON=+EAI_NONAME")
{
    EXPECT_EQ(look_up(LOOPBACK), 0);
    struct addrinfo *answer;
    struct addrinfo numeric = {.ai_flags = AI_NUMERICHOST};
    EXPECT_EQ(getaddrinfo(NAME, NULL, &numeric, &answer), EAI_NONAME);
    EXPECT_EQ(getaddrinfo(NULL, "7000", NULL, &answer), 0);
    freeaddrinfo(answer);
}

AFTERWARDS(numeric_lookups_are_not_counted)
{
    EXPECT_EQ(report_rows("getaddrinfo", NULL), 0);
}

enum old_call {
    PLAIN,
    WITH_FAMILY,
    REENTRANT,
    REENTRANT_WITH_FAMILY,
    OLD_CALL_COUNT
};

/* Returns the h_errno value, which is 0 with an answer. */
static int look_up_with(enum old_call call, const char *name)
{
    struct hostent entry;
    struct hostent *host = NULL;
    char buffer[1024];
    int error = 0;
    if (call == REENTRANT) {
        gethostbyname_r(name, &entry, buffer, sizeof buffer, &host, &error);
    } else if (call == REENTRANT_WITH_FAMILY) {
        gethostbyname2_r(name, AF_INET, &entry, buffer, sizeof buffer, &host, &error);
    } else {
        host = call == PLAIN ? gethostbyname(name) : gethostbyname2(name, AF_INET);
        error = h_errno;
    }
    EXPECT(host ? memcmp(host->h_addr_list[0], "\177\0\0\1", 4) == 0 : error != 0);
    return host ? 0 : error;
}

SCENARIO(gethostbyname_family_recovers, "RETRY_ON=+EAI_NONAME")
{
    for (int call = 0; call < OLD_CALL_COUNT; call++) {
        struct dns *dns = start_dns((struct dns_plan){.fault = DNS_NXDOMAIN, .fault_ms = 100});
        EXPECT_EQ(look_up_with(call, NAME), 0);
        stop_fixture(dns->pid);
    }
}

AFTERWARDS(gethostbyname_family_recovers)
{
    EXPECT_ROW("getaddrinfo", NAME, "calls=4 recovered=4 last_error=EAI_NONAME");
}

SCENARIO(gethostbyname_family_gives_up_with_try_again, "RETRY_ATTEMPTS=2")
{
    start_dns((struct dns_plan){.fault = DNS_SERVFAIL});
    for (int call = 0; call < OLD_CALL_COUNT; call++)
        EXPECT_EQ(look_up_with(call, text("db%d.test", call)), TRY_AGAIN);
}

AFTERWARDS(gethostbyname_family_gives_up_with_try_again)
{
    EXPECT_ROW("getaddrinfo", NULL, "calls=4 attempts=8 failed=4 last_error=EAI_AGAIN");
}

/* glibc pairs ERANGE with TRY_AGAIN or NETDB_INTERNAL; the caller must grow the buffer. */
SCENARIO(small_lookup_buffer_is_not_retried, "RETRY_ON=any")
{
    start_dns((struct dns_plan){0});
    struct hostent entry;
    struct hostent *host;
    char buffer[8];
    int error;
    EXPECT_EQ(gethostbyname_r(NAME, &entry, buffer, sizeof buffer, &host, &error), ERANGE);
}

AFTERWARDS(small_lookup_buffer_is_not_retried)
{
    EXPECT_NO_RETRY();
}

static void *look_up_for_ever(void *unused)
{
    look_up(NAME);
    return unused;
}

SCENARIO(cancellation_ends_a_retried_lookup,
         "RETRY_DEADLINE=1h RETRY_DELAY=1h RETRY_ON=+EAI_NONAME")
{
    struct dns *dns = start_dns((struct dns_plan){.fault = DNS_NXDOMAIN});
    pthread_t thread = start_thread(look_up_for_ever, NULL);
    AWAIT(dns->queries > 0);
    sleep_ms(100);
    await_sleeping_threads();
    pthread_cancel(thread);
    EXPECT(join_thread(thread) == PTHREAD_CANCELED);
    EXPECT_EQ(look_up("localhost"), 0);
}

/* An injected EMFILE stands in, since each libc reports a real one differently. */
SCENARIO(lookup_survives_a_shortage_of_descriptors,
         "RETRY_CHAOS='call=getaddrinfo fail=EMFILE first=2'")
{
    struct addrinfo *list;
    EXPECT_EQ(getaddrinfo("localhost", NULL, NULL, &list), 0);
    freeaddrinfo(list);
}

AFTERWARDS(lookup_survives_a_shortage_of_descriptors)
{
    EXPECT_ROW("getaddrinfo", "localhost", "calls=1 attempts=3 recovered=1 last_error=EMFILE");
}
