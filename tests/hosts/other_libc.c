/* One build of the library serves a process tree that mixes C libraries. */
#include "tests/hosts/built.h"
#include "tests/support/network.h"
#include "tests/support/process.h"
#include "tests/support/report.h"
#include "tests/support/sockets.h"

SANDBOXED_TEST(musl_child_of_a_glibc_shell_is_rescued)
{
    listen_after_refusals(2, PORT);
    struct outcome outcome =
        run_command(text("RETRY_REPORT=%s LD_PRELOAD='%s' sh -c '\"$0\" localhost; exit' '%s'",
                         REPORT_FILE, LIBRARY, built("hosts/musl-client")));
    EXPECT_EQ(outcome.status, 0);
    EXPECT_ROW("connect", NULL, "calls=1 recovered=1 attempts=3");
}

/* Binding at load makes any import that musl lacks fatal. Distributions build with these flags. */
SANDBOXED_TEST(hardened_and_unoptimised_builds_load_under_musl)
{
    static const char *const flags[] = {"-O0", "-O1 -D_FORTIFY_SOURCE=2 -fstack-protector-all"};
    listen_on(LOOPBACK, PORT);
    for (int i = 0; i < COUNT_OF(flags); i++) {
        in_case(flags[i]);
        must_run(text("env -u MAKEFLAGS make -j2 -C '%s' BUILD=$PWD/%d CFLAGS='%s' lib",
                      test_parameter("TEST_SOURCE"), i, flags[i]));
        EXPECT_CONTAINS(
            run_command(text("RETRY_STATS=always LD_PRELOAD=$PWD/%d/libretryshim.so '%s' " LOOPBACK,
                             i, built("hosts/musl-client")))
                .err,
            DESTINATION);
    }
}
