/* retryshim wait, and run --wait. tests/programs/restarts.c has it wait for real databases. */
#include "tests/cli/shell.h"
#include "tests/support/dns.h"

#define SITE "exec python3 $SOURCE/tests/cli/clients/website.py 7000 >requests"

static struct process start_waiting(const char *line, const char *news)
{
    struct process waiter = start(text("exec %s 2>said", line));
    AWAIT(strstr(read_file("said"), news));
    return waiter;
}

static void expect_success_of(struct process waiter)
{
    struct outcome outcome = finish_command(waiter);
    in_case(read_file("said"));
    EXPECT_EQ(outcome.status + outcome.signal, 0);
}

SANDBOXED_TEST(ready_server_costs_one_connection_and_no_word)
{
    struct server *server = start_server((struct server_plan){0});
    EXPECT_QUIET("retryshim wait " DESTINATION, "");
    AWAIT(server->accepts == 1);
    EXPECT_QUIET("retryshim wait --deadline 0 localhost:7000 :7000 tcp://" DESTINATION, "");
}

SANDBOXED_TEST(every_destination_is_awaited_at_once)
{
    struct process waiter =
        start_waiting("retryshim wait unix:db.sock unix:@db " DESTINATION " '[::1]:7001'",
                      "waiting for [::1]:7001: Connection refused\n");
    EXPECT_CONTAINS(read_file("said"), "waiting for unix:db.sock: No such file or directory\n");
    listen_on("::1", OTHER_PORT);
    AWAIT(strstr(read_file("said"), "[::1]:7001 is ready after "));
    listen_on(LOOPBACK, PORT);
    start("exec socat -u UNIX-LISTEN:db.sock /dev/null");
    start("exec socat -u ABSTRACT-LISTEN:db /dev/null");
    expect_success_of(waiter);
    EXPECT_EQ(count_occurrences(read_file("said"), "\n"), 8);
}

SANDBOXED_TEST(deadline_gives_124_and_says_what_is_missing)
{
    listen_on(LOOPBACK, PORT);
    silence(7002);
    struct outcome outcome =
        sh("retryshim wait --deadline 1200ms " DESTINATION " 127.0.0.1:7001 127.0.0.1:7002");
    EXPECT_EQ(outcome.status, 124);
    EXPECT_LACKS(outcome.err, DESTINATION);
    EXPECT_CONTAINS(outcome.err, "s: Connection refused\n");
    EXPECT_CONTAINS(outcome.err, "gave up on 127.0.0.1:7002 after ");
    EXPECT_REFUSAL("retryshim run --deadline 0 --wait :7001 touch started", 124, "gave up");
    EXPECT_REFUSAL("RETRY_RULES='to=:7001 deadline=50ms' retryshim wait :7001", 124, "gave up");
    EXPECT(!file_exists("started"));
}

SANDBOXED_TEST(name_may_be_missing_and_may_move_and_any_address_will_do)
{
    add_address("10.9.0.7");
    listen_on("10.9.0.7", PORT);
    struct dns *dns =
        start_dns((struct dns_plan){DNS_NXDOMAIN, .fault_ms = 300, .addresses = "127.0.0.2"});
    struct process waiter = start_waiting("retryshim wait db:7000", "db:7000: Connection refused");
    EXPECT_CONTAINS(read_file("said"), "waiting for db:7000: Name or service not known\n");
    add_rule("input", "ip daddr 127.0.0.3 drop");
    change_dns_answer(dns, "127.0.0.3 127.0.0.4 10.9.0.7");
    expect_success_of(waiter);
}

SANDBOXED_TEST(silent_resolver_holds_up_neither_the_others_nor_the_deadline)
{
    start_dns((struct dns_plan){.fault = DNS_SILENT});
    struct process waiter =
        start_waiting("env RES_OPTIONS=timeout:30 retryshim wait --deadline 3s db:1 localhost:7000",
                      "localhost:7000: Connection refused");
    listen_on(LOOPBACK, PORT);
    EXPECT_EQ(finish_command(waiter).status, 124);
    EXPECT_CONTAINS(read_file("said"), "localhost:7000 is ready");
    EXPECT_CONTAINS(read_file("said"), "s: no answer from the resolver\n");
}

SANDBOXED_TEST(error_that_no_call_retries_is_waited_out)
{
    listen_on(LOOPBACK, PORT);
    must_run("ip route add prohibit 10.9.0.7");
    struct process waiter = start_waiting("retryshim wait 10.9.0.7:7001", "Permission denied");
    add_address("10.9.0.7");
    listen_on("10.9.0.7", OTHER_PORT);
    expect_success_of(waiter);
}

SANDBOXED_TEST(http_url_is_ready_at_a_good_status)
{
    write_file("closed", "");
    start(SITE);
    struct process waiter =
        start_waiting("retryshim wait 'http://me:s%33cret@localhost:7000/up?token=s3cret'",
                      "waiting for http://localhost:7000/up: it accepts connections, but is not");
    unlink("closed");
    expect_success_of(waiter);
    EXPECT_LACKS(read_file("said"), "cret");
    EXPECT_CONTAINS(read_file("requests"), "/up?token=s3cret localhost:7000 Basic bWU6czNjcmV0\n");
}

SANDBOXED_TEST(forwarder_with_nothing_behind_it_is_not_ready)
{
    start("exec socat TCP-LISTEN:7001,fork,reuseaddr TCP:" DESTINATION);
    struct process waiter =
        start_waiting("retryshim wait --ready 20s 127.0.0.1:7001", "but is not ready");
    start_server((struct server_plan){0});
    expect_success_of(waiter);
}

SANDBOXED_TEST(password_is_never_printed)
{
    static const char *const given[] = {
        "postgres://app:s3cret@db:99999/shop",
        "postgres://app:12/s3cret@db/shop",
        "postgres://app:p@s3cret/x@db/shop",
        "redis://:s3cret",
        "app:s3cret@db:5432",
        "host=db password=s3cret",
        "odd://app:s3cret@db",
        "postgres://app:s3cret@:7000?password=s3cret",
    };
    for (int i = 0; i < COUNT_OF(given); i++) {
        in_case(given[i]);
        struct outcome outcome = sh(text("retryshim wait --deadline 0 '%s'", given[i]));
        EXPECT_EQ(outcome.status, i == COUNT_OF(given) - 1 ? 124 : 2);
        EXPECT_LACKS(outcome.err, "s3cret");
    }
}

SANDBOXED_TEST(mistakes_are_named)
{
    EXPECT_REFUSAL("retryshim wait", 2, "usage");
    EXPECT_REFUSAL("retryshim wait db", 2, "'db': it needs a port");
    EXPECT_REFUSAL("retryshim wait db:1 -- true", 2, "retryshim run --wait");
    EXPECT_REFUSAL("retryshim wait 'http://db/a b'", 2, "no space");
    EXPECT_REFUSAL("retryshim wait /$(printf %0200d 0)", 2, "too long");
    EXPECT_REFUSAL("retryshim run --wait db:x true", 125, "expected HOST:PORT");
    EXPECT_REFUSAL("retryshim wait --deadline 0 https://localhost", 124, "only its port");
}

SANDBOXED_TEST(run_waits_apart_from_the_commands_faults_and_counts)
{
    listen_on(LOOPBACK, OTHER_PORT);
    struct process waiter =
        start_waiting("retryshim run --attempts 1 --chaos fail=EIO --expect calls=0 "
                      "--wait " DESTINATION " --wait :7001 touch started",
                      "Connection refused");
    EXPECT(!file_exists("started"));
    listen_on(LOOPBACK, PORT);
    expect_success_of(waiter);
    EXPECT(file_exists("started"));
}

SANDBOXED_TEST(signal_ends_the_wait_and_leaves_nothing_dialling)
{
    struct process waiter = start_waiting("retryshim run --wait :7000 touch started", "refused");
    const char *child = read_file(text("/proc/%d/task/%d/children", waiter.pid, waiter.pid));
    kill(waiter.pid, SIGTERM);
    EXPECT_EQ(finish_command(waiter).signal, SIGTERM);
    AWAIT(!*read_file(text("/proc/%ld/cmdline", strtol(child, NULL, 10))));
    EXPECT(!file_exists("started"));
}

SANDBOXED_TEST(first_process_of_a_container_can_be_stopped)
{
    struct process waiter = start_waiting("unshare --pid --fork retryshim wait :7001", "refused");
    must_run(text("kill $(cat /proc/%d/task/%d/children)", waiter.pid, waiter.pid));
    EXPECT_EQ(finish_command(waiter).status, 128 + SIGTERM);
}
