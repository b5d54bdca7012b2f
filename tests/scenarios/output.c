/* The log, the table at exit and the report. */
#include "tests/support/scenario.h"

#include <sys/un.h>

static void recover(void)
{
    listen_after_refusals(2, PORT);
    MUST(dial(LOOPBACK, PORT));
}

static void recover_and_give_up(void)
{
    recover();
    EXPECT_ERRNO(dial(LOOPBACK, OTHER_PORT), ECONNREFUSED);
}

static const char *line_with(const char *content, const char *part)
{
    char *rest = text("%s", content);
    for (const char *line; (line = strsep(&rest, "\n"));)
        if (strstr(line, part))
            return line;
    FAIL("no line has \"%s\":\n%s", part, content);
}

static void expect_json_lines(const char *path)
{
    must_run(text("python3 -c 'import json, sys\n"
                  "rows = [json.loads(line) for line in sys.stdin]\n"
                  "assert rows and all(type(row) is dict for row in rows)' <%s",
                  path));
}

SCENARIO(exit_table_is_aligned_and_names_causes, "RETRY_ATTEMPTS=3 RETRY_LOG_LEVEL=off")
{
    recover_and_give_up();
    EXPECT_ERRNO(dial(FAR_IP, PORT), ENETUNREACH);
    EXPECT_TEXT(scenario_stderr(), "");
}

AFTERWARDS(exit_table_is_aligned_and_names_causes)
{
    const char *table = scenario_stderr();
    const char *heading = line_with(table, "destination");
    const char *refused = line_with(table, "127.0.0.1:7001");
    const char *unrouted = line_with(table, FAR_IP ":7000");
    EXPECT_CONTAINS(line_with(table, DESTINATION), "connect");
    EXPECT_CONTAINS(refused, "ECONNREFUSED");
    EXPECT_CONTAINS(unrouted, "ENETUNREACH");
    EXPECT_EQ(strstr(refused, "ECONNREFUSED") - refused,
              strstr(unrouted, "ENETUNREACH") - unrouted);
    EXPECT_EQ(strstr(refused, "127.") - refused, strstr(heading, "destination") - heading);
    for (char *rest = text("%s", table), *line; (line = strsep(&rest, "\n"));)
        EXPECT_BETWEEN(strlen(line), 0, 100);
}

SCENARIO(table_can_be_had_for_a_healthy_run, "RETRY_STATS=always")
{
    listen_on(LOOPBACK, PORT);
    MUST(dial(LOOPBACK, PORT));
}

AFTERWARDS(table_can_be_had_for_a_healthy_run)
{
    EXPECT_EQ(count_occurrences(scenario_stderr(), DESTINATION), 1);
}

SCENARIO(exit_status_is_the_programs_own, "", .status = 42)
{
    recover();
    exit(42);
}

AFTERWARDS(exit_status_is_the_programs_own)
{
    EXPECT_CONTAINS(scenario_stderr(), DESTINATION);
    EXPECT_TEXT(read_file(STDOUT_FILE), "");
}

static void listen_once_warned(void *unused)
{
    (void)unused;
    AWAIT(*scenario_stderr());
    listen_on(LOOPBACK, PORT);
    pause();
}

static void expect_stall_explained(void)
{
    EXPECT_EQ(count_occurrences(scenario_stderr(), "retrying"), 1);
    EXPECT_CONTAINS(scenario_stderr(), DESTINATION);
    EXPECT_CONTAINS(scenario_stderr(), "ECONNREFUSED");
    EXPECT_CONTAINS(scenario_stderr(), "45s");
}

SCENARIO(stalled_call_says_what_why_and_how_long, "RETRY_DEADLINE=45s")
{
    start_fixture(listen_once_warned, NULL);
    MUST(close(MUST(dial(LOOPBACK, PORT))));
    expect_stall_explained();
    EXPECT_EQ(count_occurrences(scenario_stderr(), "\n"), 2);
    EXPECT_CONTAINS(scenario_stderr(), DESTINATION ": recovered after ");
}

SCENARIO(stalled_pending_connect_says_so_too, "RETRY_DEADLINE=45s")
{
    start_fixture(listen_once_warned, NULL);
    await_connection(begin_connect(LOOPBACK, PORT), PORT);
    expect_stall_explained();
}

SCENARIO(long_delay_does_not_put_off_the_warning,
         "RETRY_DEADLINE=45s RETRY_DELAY=40s RETRY_RULES=to=127.0.0.1")
{
    EXPECT_EQ(poll_one(begin_connect(LOOPBACK, PORT), POLLOUT, 1500), 0);
    expect_stall_explained();
}

SCENARIO(only_giving_up_is_logged_by_default, "RETRY_ATTEMPTS=3")
{
    recover_and_give_up();
    EXPECT_EQ(count_occurrences(scenario_stderr(), "\n"), 1);
    EXPECT_CONTAINS(line_with(scenario_stderr(), "127.0.0.1:7001"), "ECONNREFUSED");
}

SCENARIO(log_file_gets_each_retry_appended, "RETRY_LOG=log RETRY_LOG_LEVEL=info RETRY_STATS=off")
{
    write_file("log", "earlier\n");
    recover();
}

AFTERWARDS(log_file_gets_each_retry_appended)
{
    const char *log = read_file("log");
    EXPECT_CONTAINS(log, "earlier\n");
    EXPECT_EQ(count_occurrences(log, "\nretryshim"), 3);
    EXPECT_EQ(count_occurrences(log, DESTINATION), 3);
    EXPECT_TEXT(scenario_stderr(), "");
}

SCENARIO(json_log_has_an_object_a_line,
         "RETRY_LOG_FORMAT=json RETRY_LOG_LEVEL=debug RETRY_ATTEMPTS=3 RETRY_DELAY=5")
{
    recover_and_give_up();
}

AFTERWARDS(json_log_has_an_object_a_line)
{
    expect_json_lines(STDERR_FILE);
    EXPECT_CONTAINS(scenario_stderr(), "\"ECONNREFUSED\"");
}

/* /dev is covered first, so the machine's own log never hears of this. */
SCENARIO(syslog_gets_the_lines, "RETRY_LOG=syslog RETRY_ATTEMPTS=3 RETRY_STATS=off")
{
    must_run("mkdir dev && touch dev/null && mount --bind /dev/null dev/null && "
             "mount --rbind dev /dev");
    struct sockaddr_un path = {AF_UNIX, "/dev/log"};
    int daemon = MUST(socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0));
    MUST(bind(daemon, (struct sockaddr *)&path, sizeof path));
    EXPECT_ERRNO(dial(LOOPBACK, PORT), ECONNREFUSED);

    char message[1024] = "";
    MUST(recv(daemon, message, sizeof message - 1, 0));
    EXPECT_EQ(message[0], '<');
    EXPECT_CONTAINS(message, DESTINATION);
    EXPECT_TEXT(scenario_stderr(), "");
}

SCENARIO(each_process_appends_to_one_csv, "")
{
    recover();
    pid_t child = MUST(fork());
    MUST(dial(LOOPBACK, PORT));
    if (child == 0)
        exit(0);
    expect_child_succeeds(child);
    write_file("pid", text("\n%d,", getpid()));
}

AFTERWARDS(each_process_appends_to_one_csv)
{
    const char *report = read_file(REPORT_FILE);
    EXPECT_TEXT(line_with(report, ","),
                "pid,program,call,destination,calls,attempts,succeeded,"
                "recovered,failed,abandoned,injected,waited_ms,last_error,bytes");
    EXPECT_EQ(count_occurrences(report, "\n"), 3);
    EXPECT_CONTAINS(report, read_file("pid"));
    EXPECT_ROW("connect", DESTINATION, "calls=3 attempts=5 succeeded=2 recovered=1");
}

SCENARIO(report_can_be_json_lines, "RETRY_REPORT=report.jsonl")
{
    recover();
}

AFTERWARDS(report_can_be_json_lines)
{
    EXPECT_TEXT(must_run("python3 -c 'import json; row = json.load(open(\"report.jsonl\")); "
                         "print(len(row), row[\"destination\"], row[\"attempts\"] + 1)'"),
                "14 " DESTINATION " 4\n");
}

SCENARIO(surplus_destinations_share_a_row, "RETRY_ATTEMPTS=1 RETRY_LOG_LEVEL=off")
{
    for (int port = 1; port <= 20000; port++)
        EXPECT_ERRNO(dial(LOOPBACK, port), ECONNREFUSED);
}

AFTERWARDS(surplus_destinations_share_a_row)
{
    EXPECT_BETWEEN(report_rows("connect", NULL), 1024, 10000);
    EXPECT_ROW("connect", NULL, "calls=20000 failed=20000");
    EXPECT_ROW("connect", "127.0.0.1:1000", "calls=1");
}
