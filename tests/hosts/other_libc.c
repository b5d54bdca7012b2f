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

#ifdef __x86_64__
/* libc is a program too, and prints its version. */
SANDBOXED_TEST(one_name_suits_every_kind_of_child)
{
    const char *preload =
        text("LD_PRELOAD='%s'", built("retryshim-platforms/$PLATFORM/libretryshim.so"));
    struct outcome outcome = run_command(text("%s /lib32/libc.so.6", preload));
    EXPECT_TEXT(outcome.err, "");
    EXPECT_CONTAINS(outcome.out, "GNU C Library");

    const char *clients[] = {CLIENT, built("hosts/musl-client")};
    listen_on(LOOPBACK, PORT);
    for (int i = 0; i < COUNT_OF(clients); i++) {
        refuse_first(2, PORT);
        must_run(text("%s '%s' " LOOPBACK, preload, clients[i]));
        remove_rules("input");
    }
}
#endif
