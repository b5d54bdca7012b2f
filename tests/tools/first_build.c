/* Plain `make` on a machine that has only a compiler. */
#include "tests/support/check/suite.h"
#include "tests/support/process.h"

static struct outcome make(const char *arguments)
{
    return run_command(
        text("env -u MAKEFLAGS -u MAKELEVEL make --no-print-directory --jobs=2 -C '%s' "
             "BUILD=\"$PWD/build\" CFLAGS=-O0 %s",
             test_parameter("TEST_SOURCE"), arguments));
}

SANDBOXED_TEST(without_libseccomp_the_library_is_built_and_installed)
{
    must_run("echo '#error absent' >absent.h; mount --bind absent.h /usr/include/seccomp.h");
    struct outcome outcome = make("");
    EXPECT_TEXT(outcome.err, "");
    EXPECT_EQ(outcome.status, 0);
    EXPECT_CONTAINS(outcome.out, "  CC policy/retry.o\n");
    EXPECT_CONTAINS(outcome.out, "  LD libretryshim.so\nBuilt the library only: ");
    EXPECT_CONTAINS(outcome.out, "libseccomp-dev");

    EXPECT_EQ(make("install DESTDIR=\"$PWD/stage\"").status, 0);
    EXPECT(file_exists("stage/usr/local/lib/libretryshim.so"));
    EXPECT(!file_exists("stage/usr/local/bin"));
}
