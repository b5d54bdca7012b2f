/* What `retryshim explain` says of stand-ins, time-outs and start-up. */
#include "tests/cli/shell.h"

#define EXPLAINED(arguments) squeezed(output_of("retryshim explain " arguments))

SANDBOXED_TEST(explain_says_what_can_end_a_call_early)
{
    const char *plain = EXPLAINED("db:5432");
    EXPECT_CONTAINS(plain, "another address of its name");
    EXPECT_CONTAINS(plain, "the program's own time-out");
    EXPECT_LACKS(plain, "its pool");
    const char *pool = EXPLAINED("--rules 'to=db,db2 failover=pool addresses=each' db:5432");
    EXPECT_CONTAINS(pool, "another member of its pool");
    EXPECT_LACKS(pool, "another address of its name");
    EXPECT_LACKS(pool, "the program's own time-out");
    EXPECT_LACKS(EXPLAINED("--failover off db:5432"), "may be up");
    EXPECT_CONTAINS(EXPLAINED("--call getaddrinfo db"), "once the process serves");
}

SANDBOXED_TEST(explain_shows_what_startup_and_loopback_change)
{
    EXPECT_CONTAINS(EXPLAINED("--startup 2m db:5432"), " deadline 2m startup, until the first");
    EXPECT_CONTAINS(EXPLAINED("127.0.0.1:80"), " max_delay 25ms default on this host");
}
