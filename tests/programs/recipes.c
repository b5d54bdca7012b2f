/* Runs the manual's examples, taken from its pages, against real servers. */
#include "tests/programs/services.h"
#include "tests/support/check/sandbox.h"
#include "tests/support/check/suite.h"
#include "tests/support/clock.h"
#include "tests/support/dns.h"
#include "tests/support/network.h"
#include "tests/support/process.h"
#include "tests/support/report.h"
#include "tests/support/sockets.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define PSQL "psql -h db -p " SERVICE_PORT " -c 'select 1'"

/* As after `make install`. */
static void act_as_installed(void)
{
    const char *build = test_parameter("TEST_BUILD");
    const char *source = test_parameter("TEST_SOURCE");
    setenv("PATH", text("%s:%s", build, getenv("PATH")), 1);
    setenv("LD_LIBRARY_PATH", build, 1);
    setenv("CPATH", text("%s/shim", source), 1);
    setenv("CLIENTS", text("%s/tests/programs/clients", source), 1);
    /* As a flag gives it, since that holds whichever prefix a recipe uses. */
    setenv("RETRYSHIM_RUN_REPORT", REPORT_FILE, 1);
}

/* The first fenced block of a language under a heading, with the tests' port and library. */
static const char *example(const char *page, const char *heading, const char *language)
{
    act_as_installed();
    const char *block = must_run(text(
        "sed -n '/^## %s$/,$p' \"$TEST_SOURCE/docs/%s.md\" | sed -E '1,/^```%s$/d; "
        "/^```$/,$d; s/5432|8080/" SERVICE_PORT
        "/g; '\"s,=/usr/local/lib/,=$TEST_BUILD/,; s,: /(usr/local/lib|shim)/,: $TEST_BUILD/,\"",
        heading, page, language));
    EXPECT(*block);
    return block;
}

static void start_api(void)
{
    write_file("/etc/hosts", LOOPBACK " api localhost\n");
    prepare_service(&nginx_service);
    start_service(&nginx_service);
}

/* At first the database has no name, and then it has no server. */
static void expect_to_reach_late_database(const char *command)
{
    setenv("PGUSER", "tester", 1);
    setenv("PGDATABASE", "postgres", 1);
    prepare_service(&postgresql_service);
    start_dns((struct dns_plan){.fault = DNS_NXDOMAIN, .fault_ms = 500});
    add_rule("input", "tcp dport " SERVICE_PORT " reject with tcp reset");
    struct process client = start_command(command);
    await_refusal();
    start_service(&postgresql_service);
    remove_rules("input");
    EXPECT_CONTAINS(finish_command(client).out, "(1 row)");
    EXPECT_ROW("getaddrinfo", "db", "recovered=1 last_error=EAI_NONAME");
    EXPECT_ROW("connect", "db:" SERVICE_PORT, "recovered=1");
}

SANDBOXED_TEST(app_that_starts_before_its_database)
{
    expect_to_reach_late_database(
        example("recipes", "An app that starts before its database", "sh"));
}

static const char *with_variables_of(const char *block, const char *prefix, const char *command)
{
    write_file("block", block);
    return text("%s%s", must_run(text("sed -n 's/^%s/export /p' block", prefix)), command);
}

SANDBOXED_TEST(variables_of_the_systemd_unit)
{
    expect_to_reach_late_database(
        with_variables_of(example("recipes", "A systemd unit", "ini"), "Environment=", PSQL));
}

SANDBOXED_TEST(variables_of_the_container)
{
    expect_to_reach_late_database(
        with_variables_of(example("recipes", "A container", "dockerfile"), "ENV ", PSQL));
}

static void expect_one_attempt_elsewhere(const char *exports)
{
    count_attempts(OTHER_PORT);
    EXPECT_EQ(run_command(text("%s nc -z " LOOPBACK " %d", exports, OTHER_PORT)).status, 1);
    EXPECT_EQ(attempts_seen(OTHER_PORT), 1);
    remove_rules("input");
}

SANDBOXED_TEST(container_retries_only_what_it_names)
{
    expect_one_attempt_elsewhere(
        with_variables_of(example("recipes", "A container", "dockerfile"), "ENV ", ""));
}

/* Both recipes give the library's path in one line, and end with the rules. */
static const char *exports_of_yaml(const char *heading)
{
    write_file("block", example("recipes", heading, "yaml"));
    return "export LD_PRELOAD=$(sed -En 's,.*(LD_PRELOAD|value): /,/,p' block) "
           "RETRYSHIM_RULES=\"$(sed '1,/: |$/d' block)\";";
}

SANDBOXED_TEST(variables_of_the_compose_file)
{
    const char *exports = exports_of_yaml("Compose");
    expect_to_reach_late_database(text("%s " PSQL, exports));
    expect_one_attempt_elsewhere(exports);
}

SANDBOXED_TEST(variables_of_the_pod)
{
    const char *exports = exports_of_yaml("Kubernetes");
    expect_one_attempt_elsewhere(exports);
    write_file("/etc/resolv.conf", "nameserver 127.0.0.1\nsearch ns.svc.cluster.local\n");
    start_dns((struct dns_plan){.fault = DNS_NXDOMAIN, .fault_ms = 300});
    listen_on(LOOPBACK, OTHER_PORT);
    must_run(text("%s RETRYSHIM_CHAOS='fail=EPERM first=2' nc -z api %d", exports, OTHER_PORT));
    EXPECT_ROW("getaddrinfo", "api", "recovered=1");
    EXPECT_ROW("connect", "api:7001", "recovered=1 last_error=EPERM");
    listen_after_refusals(2, PORT);
    must_run(text("%s nc -z " LOOPBACK " " SERVICE_PORT, exports));
}

SANDBOXED_TEST(batch_script_with_a_dead_endpoint)
{
    const char *command = example("recipes", "A batch script with a dead endpoint", "sh");
    start_api();
    must_run("yes 'http://api:7000/ http://api:7001/' | head -n 20 >urls.txt");
    struct outcome batch = run_command(command);
    EXPECT_EQ(count_occurrences(batch.out, ANSWER), 20);
    EXPECT_EQ(count_occurrences(batch.err, "curl: (7)"), 20);
    EXPECT_EQ(count_occurrences(batch.err, "gave up after"), 3);
    EXPECT_EQ(count_occurrences(batch.err, "last_error"), 1);
}

SANDBOXED_TEST(proxy_with_its_own_failover)
{
    write_file("recipe",
               text("exec env %s", example("recipes", "A proxy with its own failover", "sh")));
    add_address("10.0.1.1");
    prepare_service(&nginx_service);
    must_run(
        "\"$CLIENTS/nginx-config.sh\" 8000 'proxy_pass http://pool' | sed '1i error_log stderr;"
        "\n/^http/a upstream pool { server 10.0.1.1:7000; server 127.0.0.1:7000 backup; }' "
        ">proxy.conf");
    struct process proxy = start_command("exec " AS_ORDINARY_USER "sh recipe");
    AWAIT(file_exists("nginx-8000.pid"));
    struct process client = start_command("curl -fsS http://127.0.0.1:8000/");
    AWAIT(kernel_count("Tcp", "AttemptFails") > 1);
    start_service(&nginx_service);
    EXPECT_CONTAINS(finish_command(client).out, ANSWER);
    MUST(kill(proxy.pid, SIGTERM));
    finish_command(proxy);
    EXPECT_ROW("connect", "10.0.1.1:7000", "attempts=1 failed=1");
    EXPECT_ROW("connect", DESTINATION, "recovered=1");
}

SANDBOXED_TEST(health_probe)
{
    const char *command = example("recipes", "A health probe", "sh");
    count_attempts(PORT);
    EXPECT_EQ(run_command(text("export LD_PRELOAD=libretryshim.so; %s", command)).status, 7);
    EXPECT_EQ(attempts_seen(PORT), 2); /* one for each address of localhost */
}

SANDBOXED_TEST(sample_rule_file_is_valid)
{
    write_file("rules.conf", example("rules", "The rule file", "conf"));
    must_run("retryshim check rules.conf");
}

static struct outcome run_fault_example(const char *heading)
{
    const char *command = example("faults", heading, "sh");
    start_api();
    return run_command(command);
}

SANDBOXED_TEST(fault_example_that_tests_the_program)
{
    struct outcome curl = run_fault_example("Test the program");
    EXPECT_EQ(count_occurrences(curl.err, "Could not resolve host"), 2);
    EXPECT_CONTAINS(curl.out, ANSWER);
}

SANDBOXED_TEST(fault_example_that_tests_a_timeout)
{
    EXPECT_EQ(run_fault_example("Test a time-out").status, 28);
    EXPECT_ROW("connect", NULL, "injected=1 abandoned=1");
}

SANDBOXED_TEST(fault_example_that_tests_a_policy)
{
    struct outcome run = run_fault_example("Test a policy");
    EXPECT_EQ(count_occurrences(run.out, ANSWER), 20);
    EXPECT_EQ(run.status, 0);
}

SANDBOXED_TEST(fault_example_that_tests_partial_writes)
{
    EXPECT_CONTAINS(run_fault_example("Test partial writes").out, ANSWER);
    EXPECT_ROW("send", "api:" SERVICE_PORT, "injected>0 failed=0");
}

SANDBOXED_TEST(fault_example_that_cuts_a_download)
{
    struct outcome curl = run_fault_example("Test a cut download");
    EXPECT_EQ(count_occurrences(curl.err, "curl: ("), 1);
    EXPECT_CONTAINS(curl.out, ANSWER);
}

SANDBOXED_TEST(fault_example_that_takes_a_database_down)
{
    const char *heading = "Take a database down for one test";
    write_file("test_outage.py", example("faults", heading, "python"));
    write_file("/etc/hosts", LOOPBACK " db localhost\n");
    setenv("PGUSER", "tester", 1);
    setenv("PGDATABASE", "postgres", 1);
    prepare_service(&postgresql_service);
    start_service(&postgresql_service);
    EXPECT_CONTAINS(run_command(example("faults", heading, "sh")).out, "2 passed");
}

SANDBOXED_TEST(hook_example)
{
    const char *command = example("hooks", "An example", "sh");
    must_run("cp \"$TEST_SOURCE/docs/examples/wanted_addresses.c\" .");
    struct dns *dns = start_dns((struct dns_plan){.addresses = "127.0.0.2 127.0.0.3"});
    struct process getent = start_command(command);
    AWAIT(dns->queries > 4);
    change_dns_answer(dns, "127.0.0.2 127.0.0.3 127.0.0.4");
    EXPECT_EQ(count_occurrences(finish_command(getent).out, "STREAM"), 3);
    EXPECT_ROW("getaddrinfo", "peers", "calls=1 recovered=1");
}
