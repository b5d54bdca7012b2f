/* RETRY_STATE, as preloaded programs use it. */
#include "tests/cli/shell.h"

#include "policy/base/hash.h"

#include <fcntl.h>
#include <sys/file.h>

#define SHARING \
    "env RETRY_STATE=state RETRY_STATS=off RETRY_DELAY=0 RETRY_RATE=unlimited " PRELOADED
#define TWICE "RETRY_ATTEMPTS=2 RETRY_LOG_LEVEL=off "
#define KNOCKS "python3 $SOURCE/tests/cli/clients/knocks.py "
#define EVERY_OTHER_FAILS "RETRY_CHAOS='fail=ECONNREFUSED chance=50%' "

static int attempts_of_a_knock(void)
{
    int before = attempts_seen(PORT);
    sh(SHARING TWICE KNOCK);
    return attempts_seen(PORT) - before;
}

SANDBOXED_TEST(breaker_is_shared_until_a_success_or_a_deletion)
{
    const int expected[] = {2, 2, 2, 1};
    count_attempts(PORT);
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < COUNT_OF(expected); i++)
            EXPECT_EQ(attempts_of_a_knock(), expected[i]);
        int listener = listen_on(LOOPBACK, PORT);
        output_of(round == 0 ? SHARING KNOCK : "rm state");
        close(listener);
    }
}

SANDBOXED_TEST(file_is_private_and_made_only_when_needed)
{
    EXPECT_QUIET("umask 0; " SHARING "true; ! test -e state", "");
    EXPECT_QUIET("umask 0; " SHARING TWICE KNOCK "; stat -c %a state", "600\n");
}

SANDBOXED_TEST(sixteen_writers_lose_no_count)
{
    output_of("for i in $(seq 16); do " SHARING TWICE "RETRY_BREAKER=off " KNOCKS
              "200 4 & done; wait");
    load_rows_of("state");
    EXPECT_EQ(report_rows("connect", NULL), 4);
    EXPECT_ROW("connect", NULL, "calls=3200 attempts=6400 failed=3200");
}

SANDBOXED_TEST(processes_share_the_counts_of_fault_rules)
{
    start_server((struct server_plan){0});
    EXPECT_QUIET("for i in 1 2 3 4; do " SHARING
                 "RETRY_ATTEMPTS=1 RETRY_CHAOS='fail=EIO first=2' " KNOCK "; printf $?; done",
                 "1100");
}

SANDBOXED_TEST(healthy_calls_do_no_io_on_the_file)
{
    start_server((struct server_plan){0});
    long long start_ms = now_ms();
    EXPECT_QUIET("strace -f -o trace -P /run/test/state -e trace=openat " SHARING KNOCKS "500 1",
                 "500\n");
    EXPECT_BETWEEN(count_occurrences(read_file("trace"), "openat"), 1,
                   2 + ms_since(start_ms) / 1000);
    load_rows_of("state");
    EXPECT_ROW("connect", DESTINATION, "succeeded=500");
}

SANDBOXED_TEST(killed_writers_leave_a_sound_file)
{
    struct random random = {1, 0};
    for (int i = 0; i < 20; i++) {
        int refused = kernel_count("Tcp", "AttemptFails");
        struct process writer =
            start("exec " SHARING TWICE "RETRY_BREAKER=off " KNOCKS "1000000 9");
        AWAIT(kernel_count("Tcp", "AttemptFails") > refused + 20);
        usleep((useconds_t)random_between(&random, 0, 5000));
        MUST(kill(writer.pid, SIGKILL));
        finish_command(writer);
        EXPECT_QUIET("retryshim stats state >/dev/null", "");
    }
    load_rows_of("state");
    EXPECT_ROW("connect", NULL, "failed>200");
}

static void damage(struct random *random)
{
    int fd = open("state", O_RDWR);
    off_t record = lseek(fd, 4096, SEEK_DATA);
    off_t position = random_between(random, 0, 4095) + (record > 0 ? record : 0);
    int64_t noise = random_between(random, 0, INT64_MAX - 1);
    if (noise % 8 == 0)
        unlink("state");
    else if (fd >= 0 && noise % 8 == 1)
        MUST(ftruncate(fd, noise % 16 == 1 ? position % 32 : position));
    else if (fd >= 0)
        MUST(pwrite(fd, &noise, sizeof noise, noise % 64 == 2 ? 0 : position));
    close(fd);
}

SANDBOXED_TEST(damage_never_stops_a_program_or_its_retries)
{
    struct random random = {2, 0};
    start_server((struct server_plan){0});
    struct process client = start(SHARING EVERY_OTHER_FAILS KNOCKS "900 1; touch done");
    while (!file_exists("done")) {
        damage(&random);
        EXPECT_EQ(sh("exec retryshim stats state").signal, 0);
    }
    EXPECT_TEXT(finish_command(client).out, "900\n");
}

SANDBOXED_TEST(damaged_record_costs_only_itself)
{
    sh(SHARING TWICE KNOCKS "2 2");
    output_of(
        "printf X | dd of=state bs=1 conv=notrunc seek=$(grep -abo :7001 state | cut -d: -f1)");
    EXPECT_REFUSAL("retryshim stats state", 0, "damaged records were left out (1)");
    sh(SHARING TWICE KNOCKS "2 2");
    load_rows_of("state");
    EXPECT_ROW("connect", DESTINATION, "calls=2");
    EXPECT_ROW("connect", LOOPBACK ":7001", "calls=1");
}

SANDBOXED_TEST(other_files_are_left_alone_with_one_line)
{
    static const char *const cases[][2] = {
        {"cp precious state", "is not a retryshim state file"},
        {"printf 'retryshim state\\n\\2\\0\\0\\0' >state", "has a format that this release"},
        {": >empty; ln -s empty state", "is a symbolic link"},
        {"ln -s missing state", "is a symbolic link"},
        {"mkfifo state", "is not a retryshim state file"},
        {"mkdir state", "EISDIR"},
    };
    const char *inventory = "find . -type f -exec cksum {} + | sort";
    start_server((struct server_plan){0});
    write_file("precious", "mine\n");
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *before = output_of(text("rm -rf state; %s; %s", cases[i][0], inventory));
        struct outcome outcome = sh(SHARING EVERY_OTHER_FAILS KNOCKS "20 1");
        EXPECT_TEXT(outcome.out, "20\n");
        EXPECT_CONTAINS(outcome.err, cases[i][1]);
        EXPECT_EQ(count_occurrences(outcome.err, "\n"), 1);
        EXPECT_TEXT(output_of(inventory), before);
    }
}

SANDBOXED_TEST(holder_that_never_lets_go_hangs_nobody)
{
    start_server((struct server_plan){0});
    MUST(flock(MUST(open("state", O_RDWR | O_CREAT | O_CLOEXEC, 0600)), LOCK_EX));
    struct outcome outcome = sh(SHARING EVERY_OTHER_FAILS KNOCKS "500 1");
    EXPECT_TEXT(outcome.out, "500\n");
    EXPECT_CONTAINS(outcome.err, "is locked");
}

SANDBOXED_TEST(full_table_sums_the_rest)
{
    for (int host = 1; host <= 5; host++)
        output_of(text(SHARING "RETRY_ATTEMPTS=1 nc -z 127.0.0.%d 1000-2999; true", host));
    load_rows_of("state");
    EXPECT_ROW("connect", NULL, "calls=10000");
    EXPECT_ROW("connect", "(others)", "calls>1800");
}

/* Written by the first release. Every later one must read it, and find its rows again by key. */
SANDBOXED_TEST(format_version_1_is_read_and_added_to)
{
    output_of("xxd -r $SOURCE/tests/cli/state-version-1.hex state");
    EXPECT_QUIET("retryshim stats state --format csv | tail -n +2",
                 "11243,nc,connect,127.0.0.1:7000,1,3,0,0,1,0,1,27,ECONNREFUSED,0,0,0\n"
                 "11244,getent,getaddrinfo,db,1,2,0,0,1,0,0,33,EAI_AGAIN,0,0,0\n");
    sh(SHARING TWICE KNOCK "; " SHARING TWICE "getent ahosts db");
    load_rows_of("state");
    EXPECT_EQ(report_rows(NULL, NULL), 2);
    EXPECT_ROW("connect", DESTINATION, "calls=2 attempts=5");
    EXPECT_ROW("getaddrinfo", "db", "calls=2");
    /* The sample's fault rule has struck its once already. */
    sh(SHARING TWICE "RETRY_CHAOS='fail=EHOSTDOWN first=1' " KNOCK);
    load_rows_of("state");
    EXPECT_ROW("connect", DESTINATION, "calls=3 injected=1");
}

SANDBOXED_TEST(breaker_in_the_file_opens_though_every_caller_is_killed)
{
    long long start_ms = now_ms();
    while (sh("RETRY_STATE=state RETRY_DEADLINE=1s RETRY_BREAKER=2 " PRELOADED
              "timeout --foreground -s KILL 0.4 " KNOCK)
               .status != 1)
        EXPECT(ms_since(start_ms) < 2000 + PATIENCE_MS);
    EXPECT(ms_since(start_ms) >= 2000);
    EXPECT_CONTAINS(output_of("retryshim stats state"), "retries are paused");
}
