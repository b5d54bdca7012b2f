/* A running program follows its RETRY_CONFIG file. */
#include "tests/support/probes.h"
#include "tests/support/scenario.h"

#include <glob.h>
#include <stdio.h>

#define FILE_NAME "rules.conf"
#define FOLLOWING "RETRY_CONFIG=" FILE_NAME " RETRY_ATTEMPTS=2 RETRY_DELAY=1ms RETRY_BREAKER=off"

static void replace_file(const char *content)
{
    write_file("new.conf", content);
    MUST(rename("new.conf", FILE_NAME));
}

/* The promise is a second. Load can only make this sleep longer, so the check is exact. */
static int attempts_a_second_later(void)
{
    sleep_ms(1000);
    return attempts_to(LOOPBACK, PORT);
}

static int warnings(void)
{
    return count_occurrences(scenario_stderr(), ": RETRY_CONFIG");
}

SCENARIO(edit_rename_and_bad_edit_are_followed, FOLLOWING " RETRY_RULES=attempts=9")
{
    write_file(FILE_NAME, "\xef\xbb\xbf# saved on Windows\r\nretry attempts=3\r\n");
    EXPECT_EQ(attempts_to(LOOPBACK, PORT), 3);
    write_file(FILE_NAME, "retry attempts=4\n");
    EXPECT_EQ(attempts_a_second_later(), 4);
    replace_file("retry attempts=5\n");
    EXPECT_EQ(attempts_a_second_later(), 5);
    EXPECT_EQ(warnings(), 0);

    write_file(FILE_NAME, "retry attempts=6\n\nretry deadline=5\n");
    EXPECT_EQ(attempts_a_second_later(), 5);
    EXPECT_CONTAINS(scenario_stderr(), FILE_NAME ":3: deadline: '5' needs a unit");
    EXPECT_CONTAINS(scenario_stderr(), "the last good rules stay in force");
    EXPECT_EQ(attempts_a_second_later(), 5);
    write_file(FILE_NAME, "retry attempts=7\n");
    EXPECT_EQ(attempts_a_second_later(), 7);
    EXPECT_EQ(warnings(), 1);
}

SCENARIO(missing_file_means_no_rules_and_one_warning, FOLLOWING)
{
    EXPECT_EQ(attempts_to(LOOPBACK, PORT), 2);
    EXPECT_EQ(attempts_a_second_later(), 2);
    EXPECT_EQ(warnings(), 1);
    replace_file("retry attempts=3\n");
    EXPECT_EQ(attempts_a_second_later(), 3);
    MUST(unlink(FILE_NAME));
    EXPECT_EQ(attempts_a_second_later(), 2);
    EXPECT_EQ(warnings(), 2);
}

/* This is how Kubernetes updates a mounted ConfigMap. */
SCENARIO(link_that_is_pointed_elsewhere_is_followed, FOLLOWING)
{
    write_file("three", "retry attempts=3\n");
    write_file("four", "retry attempts=4\n");
    must_run("ln -s three " FILE_NAME);
    EXPECT_EQ(attempts_to(LOOPBACK, PORT), 3);
    must_run("ln -sf four " FILE_NAME);
    EXPECT_EQ(attempts_a_second_later(), 4);
}

SCENARIO(call_keeps_the_policy_of_its_first_failure, FOLLOWING)
{
    count_attempts(OTHER_PORT);
    replace_file("retry to=:7001 attempts=4 delay=1500ms,1ms\n");
    int fd = begin_connect(LOOPBACK, OTHER_PORT);
    replace_file("retry attempts=3\n");
    EXPECT_EQ(attempts_a_second_later(), 3);
    EXPECT_EQ(await_outcome(fd), ECONNREFUSED);
    EXPECT_EQ(attempts_seen(OTHER_PORT), 4);
}

SCENARIO(faults_switch_on_and_off_live, "RETRY_CONFIG=" FILE_NAME " RETRY_ATTEMPTS=1")
{
    listen_on(LOOPBACK, PORT);
    replace_file("");
    int early = MUST(dial(LOOPBACK, PORT));
    replace_file("chaos to=:7000 fail=EHOSTUNREACH,ENOBUFS\n");
    sleep_ms(1000);
    EXPECT_ERRNO(write(early, "x", 1), ENOBUFS);
    EXPECT_ERRNO(dial(LOOPBACK, PORT), EHOSTUNREACH);
    replace_file("# chaos to=:7000 fail=EHOSTUNREACH,ENOBUFS\n");
    sleep_ms(1000);
    EXPECT_EQ(write(early, "x", 1), 1);
    MUST(dial(LOOPBACK, PORT));
}

SCENARIO(with_no_reload_interval_the_very_next_call_obeys,
         "RETRY_CONFIG=" FILE_NAME " RETRY_ATTEMPTS=1 RETRY_RELOAD=0")
{
    listen_on(LOOPBACK, PORT);
    for (int i = 0; i < 50; i++) {
        replace_file("chaos fail=ENETDOWN\n");
        for (int call = 0; call < 3; call++)
            EXPECT_ERRNO(dial(LOOPBACK, PORT), ENETDOWN);
        write_file(FILE_NAME, "chaos fail=ENETRESET");
        EXPECT_ERRNO(dial(LOOPBACK, PORT), ENETRESET);
    }
}

SCENARIO(long_reload_interval_keeps_the_old_rules, FOLLOWING " RETRY_RELOAD=1h")
{
    replace_file("retry attempts=3\n");
    EXPECT_EQ(attempts_to(LOOPBACK, PORT), 3);
    replace_file("retry attempts=4\n");
    EXPECT_EQ(attempts_a_second_later(), 3);
}

#define UNUSABLE(id, command, cause)               \
    SCENARIO(id, FOLLOWING)                        \
    {                                              \
        must_run(command);                         \
        EXPECT_EQ(attempts_to(LOOPBACK, PORT), 2); \
        EXPECT_CONTAINS(scenario_stderr(), cause); \
        EXPECT_EQ(warnings(), 1);                  \
    }

UNUSABLE(fifo_is_refused_without_a_wait, "mkfifo " FILE_NAME, "not a regular file")
UNUSABLE(endless_device_is_refused, "ln -s /dev/zero " FILE_NAME, "not a regular file")
UNUSABLE(directory_is_refused, "mkdir " FILE_NAME, "this is a directory")
UNUSABLE(huge_file_is_refused, "truncate -s 5G " FILE_NAME, "larger than 4 MiB")
UNUSABLE(too_many_rules_are_refused, "yes retry attempts=3 | head -n 10001 >" FILE_NAME,
         "more than 10000 rules")

/* The first and the last rule must come from one version of the file for either count to show. */
static const char *large_file(int attempts)
{
    write_file("head", text("retry attempts=%d on=-ECONNREFUSED\n", attempts));
    return must_run("cat head; seq -f 'retry to=host%0110.0f deadline=1s' 9998; "
                    "echo retry on=+ECONNREFUSED");
}

static atomic_bool reloads_are_over;

static void *fail_calls_meanwhile(void *unused)
{
    while (!reloads_are_over)
        EXPECT_ERRNO(dial(LOOPBACK, PORT), ECONNREFUSED);
    return unused;
}

static long mapped_pages(void)
{
    return strtol(read_file("/proc/self/statm"), NULL, 10);
}

static void reload(const char *content)
{
    int loads = count_occurrences(read_file("log"), "10000 rules are in force");
    replace_file(content);
    AWAIT(count_occurrences(read_file("log"), "10000 rules are in force") > loads);
}

SCENARIO(threads_never_see_half_a_reload_of_the_largest_file,
         FOLLOWING " RETRY_LOG=log RETRY_LOG_LEVEL=info RETRY_DELAY=50ms")
{
    const char *versions[] = {large_file(3), large_file(4)};
    replace_file(versions[1]);
    EXPECT_EQ(attempts_to(LOOPBACK, PORT), 4);
    pthread_t callers[3];
    for (int i = 0; i < COUNT_OF(callers); i++)
        callers[i] = start_thread(fail_calls_meanwhile, NULL);
    for (int i = 0; i < 4; i++)
        reload(versions[i % 2]);
    reloads_are_over = true;
    for (int i = 0; i < COUNT_OF(callers); i++)
        join_thread(callers[i]);
}

AFTERWARDS(threads_never_see_half_a_reload_of_the_largest_file)
{
    const char *log = read_file("log");
    EXPECT_EQ(count_occurrences(log, "gave up after 3 ") +
                  count_occurrences(log, "gave up after 4 "),
              report_sum("connect", NULL, "calls"));
}

static size_t threads_and_descriptors(void)
{
    glob_t found;
    EXPECT_EQ(glob("/proc/self/task/*/fd/*", 0, NULL, &found), 0);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

SCENARIO(reloads_keep_no_memory_thread_or_descriptor, FOLLOWING)
{
    const char *versions[] = {large_file(3), large_file(4)};
    size_t before = threads_and_descriptors();
    replace_file(versions[1]);
    EXPECT_EQ(attempts_to(LOOPBACK, PORT), 4);
    long pages = mapped_pages();
    for (int i = 0; i < 3; i++) {
        replace_file(versions[i % 2]);
        EXPECT_EQ(attempts_a_second_later(), 3 + i % 2);
    }
    /* One set of these rules takes over 4 MiB. */
    EXPECT((mapped_pages() - pages) * getpagesize() < 4 << 20);
    EXPECT_EQ(threads_and_descriptors(), before);
}
