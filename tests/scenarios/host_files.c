/* Whatever the host does with its descriptors, the library's output lands in none of its files. */
#include "tests/support/scenario.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define TALKATIVE "RETRY_LOG_LEVEL=debug RETRY_STATS=always RETRY_ATTEMPTS=2 RETRY_BREAKER=off "
#define DATA "the host's data"

enum {
    FILE_COUNT = 20
};

static void fail_a_call(void)
{
    EXPECT_ERRNO(dial(LOOPBACK, PORT), ECONNREFUSED);
}

static void open_data_file(int fd)
{
    EXPECT_EQ(open(text("data%d", fd), O_RDWR | O_CREAT, 0644), fd);
    MUST(write(fd, DATA, strlen(DATA)));
}

static void expect_intact(int fd)
{
    struct stat status;
    MUST(stat(text("data%d", fd), &status));
    EXPECT_EQ(status.st_size, strlen(DATA));
    EXPECT_TEXT(read_file(text("data%d", fd)), DATA);
}

static void replace_every_descriptor(void)
{
    fail_a_call();
    begin_connect(LOOPBACK, PORT);
    MUST(syscall(SYS_close_range, 0, ~0U, 0));
    for (int fd = 0; fd < FILE_COUNT; fd++)
        open_data_file(fd);
    MUST(poll(NULL, 0, 50));
    fail_a_call();
}

static void expect_all_intact(void)
{
    for (int fd = 0; fd < FILE_COUNT; fd++)
        expect_intact(fd);
    EXPECT_ROW("connect", DESTINATION, "calls=3 failed>1");
}

SCENARIO(files_opened_after_close_range_get_no_byte, TALKATIVE)
{
    replace_every_descriptor();
}

AFTERWARDS(files_opened_after_close_range_get_no_byte)
{
    expect_all_intact();
}

SCENARIO(log_and_state_files_outlive_close_range, TALKATIVE "RETRY_LOG=log RETRY_STATE=state")
{
    replace_every_descriptor();
}

AFTERWARDS(log_and_state_files_outlive_close_range)
{
    expect_all_intact();
    EXPECT_BETWEEN(count_occurrences(read_file("log"), "gave up"), 2, 3);
}

SCENARIO(file_opened_in_place_of_stderr_stays_intact, TALKATIVE, .status = 7)
{
    fail_a_call();
    MUST(close(STDERR_FILENO));
    open_data_file(STDERR_FILENO);
    fail_a_call();
    /* Not a redirection, since what it replaces is no longer the stderr of start-up. */
    MUST(dup2(MUST(dup(STDERR_FILENO)), STDERR_FILENO));
    fail_a_call();
    exit(7);
}

AFTERWARDS(file_opened_in_place_of_stderr_stays_intact)
{
    expect_intact(STDERR_FILENO);
}

SCENARIO(broken_stderr_raises_no_sigpipe, TALKATIVE, .status = 7)
{
    int ends[2];
    MUST(pipe(ends));
    MUST(dup2(ends[1], STDERR_FILENO));
    fail_a_call();
    EXPECT_EQ(poll_one(ends[0], POLLIN, 0), POLLIN);
    MUST(close(ends[0]));
    fail_a_call();
    exit(7);
}

static void expect_one_table(void)
{
    EXPECT_EQ(count_occurrences(scenario_stderr(), "statistics"), 1);
    EXPECT_EQ(report_rows(NULL, NULL), 1);
    EXPECT_ROW("connect", DESTINATION, "calls=1 attempts=2 failed=1");
}

static void close_standard_streams(void)
{
    if (fclose(stdout) != 0 || fclose(stderr) != 0)
        _exit(EXIT_FAILURE);
}

SCENARIO(table_appears_though_an_exit_handler_closes_stderr, TALKATIVE)
{
    EXPECT_EQ(atexit(close_standard_streams), 0);
    fail_a_call();
}

AFTERWARDS(table_appears_though_an_exit_handler_closes_stderr)
{
    expect_one_table();
}

SCENARIO(table_appears_at_an_immediate_exit, TALKATIVE, .status = 7)
{
    fail_a_call();
    _exit(7);
}

AFTERWARDS(table_appears_at_an_immediate_exit)
{
    expect_one_table();
}

SCENARIO(table_never_comes_from_a_vfork_child, TALKATIVE)
{
    fail_a_call();
    expect_child_succeeds(vfork_to_close(STDERR_FILENO, NULL));
    EXPECT_LACKS(scenario_stderr(), "statistics");
    EXPECT(!file_exists(REPORT_FILE));
}

AFTERWARDS(table_never_comes_from_a_vfork_child)
{
    expect_one_table();
}
