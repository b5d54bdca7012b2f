/* Programs look up their own host name as they start, and work without an answer. */
#include "tests/support/scenario.h"

#include <netdb.h>
#include <sched.h>

static void fail_to_look_up_own_name(void)
{
    MUST(unshare(CLONE_NEWUTS));
    MUST(sethostname("Worker.test", strlen("Worker.test")));
    start_dns((struct dns_plan){.fault = DNS_SERVFAIL});
    struct addrinfo *list;
    EXPECT_EQ(getaddrinfo("worker.test", NULL, NULL, &list), EAI_AGAIN);
}

SCENARIO(own_host_name_is_not_waited_for, "")
{
    fail_to_look_up_own_name();
}

AFTERWARDS(own_host_name_is_not_waited_for)
{
    EXPECT_ROW("getaddrinfo", "worker.test", "calls=1 attempts=1 failed=1");
    EXPECT_TEXT(scenario_stderr(), "");
}

SCENARIO(own_host_name_is_retried_by_rule, "RETRY_RULES='to=worker.test attempts=3'")
{
    fail_to_look_up_own_name();
}

AFTERWARDS(own_host_name_is_retried_by_rule)
{
    EXPECT_ROW("getaddrinfo", "worker.test", "calls=1 attempts=3 failed=1");
}
