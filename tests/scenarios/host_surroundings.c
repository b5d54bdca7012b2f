/* The settings and paths of start-up hold, whatever the host then does to its surroundings. */
#include "tests/support/every_wrapper.h"
#include "tests/support/probes.h"
#include "tests/support/scenario.h"

#include <dlfcn.h>
#include <locale.h>
#include <sys/stat.h>

#define SETTINGS                                                                              \
    "RETRY_ATTEMPTS=3 RETRY_RULES='to=localhost attempts=4 failover=off' RETRY_CONFIG=rules " \
    "RETRY_LOG=log RETRY_LOG_LEVEL=info RETRY_REPORT=report.csv RETRY_STATE=state"

/* The change comes before the first network call, so nothing can have been read lazily. */
static void expect_settings_survive(void (*change)(void))
{
    write_file("rules", "retry to=:7001 delay=1.5s deadline=2.5s backoff=fixed\n");
    change();
    EXPECT_EQ(attempts_to(LOOPBACK, PORT), 3);
    EXPECT_EQ(attempts_to_name("localhost", PORT), 4 + 4);
    MUST(close(begin_connect(LOOPBACK, OTHER_PORT)));
}

static void expect_files_in_place(void)
{
    EXPECT_CONTAINS(read_file("log"), "next in 1.5s");
    EXPECT_ROW("connect", DESTINATION, "attempts=3");
    EXPECT(file_exists("state"));
    EXPECT_TEXT(scenario_stderr(), "");
}

/* As a program that sets its title does. */
static void destroy_environment(void)
{
    for (char **entry = environ; *entry; entry++)
        memset(*entry, 'x', strlen(*entry));
    clearenv();
    setenv("RETRY_ATTEMPTS", "9", 1);
}

SCENARIO(settings_outlive_the_environment, SETTINGS)
{
    expect_settings_survive(destroy_environment);
}

AFTERWARDS(settings_outlive_the_environment)
{
    expect_files_in_place();
}

static void change_directory(void)
{
    MUST(mkdir("elsewhere", 0755));
    MUST(chdir("elsewhere"));
}

SCENARIO(relative_paths_outlive_a_change_of_directory, SETTINGS)
{
    expect_settings_survive(change_directory);
}

AFTERWARDS(relative_paths_outlive_a_change_of_directory)
{
    expect_files_in_place();
    MUST(rmdir("elsewhere"));
}

static void set_decimal_comma(void)
{
    leave_out_if(!ON_GLIBC, "musl's decimal point is the same in every locale");
    must_run("localedef -i de_DE -f ISO-8859-1 ./comma");
    setenv("LOCPATH", TEST_DIRECTORY, 1);
    EXPECT(setlocale(LC_ALL, "comma"));
    EXPECT_TEXT(text("%.1f", 1.5), "1,5");
}

SCENARIO(numbers_ignore_a_decimal_comma_locale, SETTINGS)
{
    expect_settings_survive(set_decimal_comma);
}

AFTERWARDS(numbers_ignore_a_decimal_comma_locale)
{
    expect_files_in_place();
}

/* In such a locale libc's fnmatch allocates, which under the lock could deadlock a handler. */
SCENARIO(globs_allocate_nothing_in_a_utf_8_locale,
         "RETRY_LOG_LEVEL=debug RETRY_RULES='program=x*,[s]cen* to=127.0.*,*.test attempts=9' "
         "RETRY_CONFIG=rules",
         .preload_before = UNDER_SANITIZER ? NULL : "liblocking_allocator.so")
{
    leave_out_if(UNDER_SANITIZER || running_under("valgrind"), "the checker has its own allocator");
    const atomic_int *allocations = dlsym(RTLD_DEFAULT, "allocations");
    EXPECT(setlocale(LC_ALL, "C.UTF-8"));
    write_file("rules", "chaos to=127.?.0.1 program=s* fail=ECONNREFUSED first=2\n");
    int listener = listen_on(LOOPBACK, PORT);
    int before = *allocations;
    use_socket_wrappers(listener);
    EXPECT_EQ(*allocations, before);
}

AFTERWARDS(globs_allocate_nothing_in_a_utf_8_locale)
{
    EXPECT_ROW("connect", DESTINATION, "injected=2 failed=0");
}
