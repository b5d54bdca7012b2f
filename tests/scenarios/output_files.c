/* The log, the report and the state as files: who may write them, and whom they may keep waiting.
 */
#include "tests/support/scenario.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/stat.h>

#define TWICE "RETRY_ATTEMPTS=2 RETRY_DELAY=1ms "

static void fail_a_call(void)
{
    EXPECT_ERRNO(dial(LOOPBACK, PORT), ECONNREFUSED);
}

SCENARIO(cleared_umask_opens_no_file_to_others, TWICE "RETRY_LOG=log RETRY_REPORT=rows.csv")
{
    umask(0);
    fail_a_call();
}

AFTERWARDS(cleared_umask_opens_no_file_to_others)
{
    EXPECT_TEXT(must_run("stat -c %a log rows.csv"), "644\n644\n");
}

SCENARIO(links_that_others_could_have_planted_are_refused,
         TWICE "RETRY_LOG=open/log RETRY_REPORT=open/rows.csv RETRY_STATE=open/folder/state")
{
    must_run("mkdir -m 777 open; mkdir private; echo mine >precious; ln -s ../precious open/log; "
             "ln precious open/rows.csv; ln -s ../private open/folder");
    fail_a_call();
}

AFTERWARDS(links_that_others_could_have_planted_are_refused)
{
    EXPECT_TEXT(read_file("precious"), "mine\n");
    EXPECT(!file_exists("private/state"));
    EXPECT_EQ(count_occurrences(scenario_stderr(), "a link that another user could have"), 2);
    EXPECT_CONTAINS(scenario_stderr(), "not safe to follow");
    EXPECT_CONTAINS(scenario_stderr(), "gave up");
}

SCENARIO(own_links_are_followed, TWICE "RETRY_LOG=sticky/link/log RETRY_REPORT=rows.jsonl")
{
    must_run("mkdir -m 1777 sticky; mkdir -m 775 logs; ln -s ../logs sticky/link; "
             "ln -s today logs/log; ln -s /dev/stdout rows.jsonl");
    fail_a_call();
}

AFTERWARDS(own_links_are_followed)
{
    EXPECT_TEXT(scenario_stderr(), "");
    EXPECT_CONTAINS(read_file("logs/today"), "gave up");
    EXPECT_CONTAINS(read_file(STDOUT_FILE), "\"failed\":1,");
}

SCENARIO(own_link_is_not_followed_on_to_a_planted_one, TWICE "RETRY_LOG=log")
{
    must_run("mkdir -m 777 open; ln -s open/log log; ln -s ../precious open/log");
    fail_a_call();
    EXPECT(!file_exists("precious"));
}

#define FIRST_RELEASE_REPORT                                                            \
    "pid,program,call,destination,calls,attempts,succeeded,recovered,failed,abandoned," \
    "injected,waited_ms,last_error\n1,nc,connect,db:1,1,1,0,0,1,0,0,0,EPERM\n"

SCENARIO(report_of_the_first_release_keeps_its_shape, TWICE)
{
    write_file(REPORT_FILE, FIRST_RELEASE_REPORT);
    fail_a_call();
}

AFTERWARDS(report_of_the_first_release_keeps_its_shape)
{
    EXPECT_CONTAINS(read_file(REPORT_FILE), FIRST_RELEASE_REPORT);
    EXPECT_EQ(count_occurrences(read_file(REPORT_FILE), ","), 3L * 12);
    EXPECT_ROW("connect", DESTINATION, "failed=1 last_error=ECONNREFUSED");
}

static void *report_in_thread(void *unused)
{
    (void)unused;
    execv("/absent", (char *[]){"absent", NULL});
    write_file("reported", "");
    return NULL;
}

/* The report's flock is waited for during two seconds, which is ample for another's whole call. */
SCENARIO(thread_that_waits_for_a_file_holds_up_no_other, TWICE "RETRY_LOG_LEVEL=off")
{
    fail_a_call();
    int holder = MUST(open(REPORT_FILE, O_WRONLY | O_CREAT, 0644));
    MUST(flock(holder, LOCK_EX));
    pthread_t waiter;
    int next_fd = MUST(dup(holder));
    close(next_fd);
    EXPECT_EQ(pthread_create(&waiter, NULL, report_in_thread, NULL), 0);
    struct stat report, opened;
    MUST(fstat(holder, &report));
    for (int i = 0; fstat(next_fd + i % 3, &opened) != 0 || opened.st_ino != report.st_ino; i++) {
        EXPECT(!file_exists("reported"));
        sleep_ms(1);
    }
    fail_a_call();
    EXPECT_TEXT(read_file(REPORT_FILE), "");
    close(holder);
    EXPECT_EQ(pthread_join(waiter, NULL), 0);
}

AFTERWARDS(thread_that_waits_for_a_file_holds_up_no_other)
{
    EXPECT_ROW("connect", DESTINATION, "calls=2 failed=2");
}
