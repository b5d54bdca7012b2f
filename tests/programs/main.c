/*
 * Puts each real program through the same few situations. CK_RUN_SUITE selects a program, and
 * CK_RUN_CASE a situation.
 */
#include "tests/programs/outages.h"
#include "tests/programs/programs.h"
#include "tests/support/check/suite.h"
#include "tests/support/clock.h"
#include "tests/support/leave_out.h"
#include "tests/support/network.h"
#include "tests/support/process.h"
#include "tests/support/report.h"
#include "tests/support/sockets.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const struct program *prepare(int index, const char *host)
{
    setenv("CLIENTS", text("%s/tests/programs/clients", test_parameter("TEST_SOURCE")), 1);
    const char *build = test_parameter("TEST_BUILD");
    setenv("PATH", text("%s:%s/clients:%s", build, build, getenv("PATH")), 1);
    setenv("HOST", host, 1);
    setenv("PORT", SERVICE_PORT, 1);
    setenv("URL", text("http://%s:" SERVICE_PORT "/", host), 1);
    in_case(programs[index].name);
    prepare_service(programs[index].service);
    return &programs[index];
}

static struct outcome run_bare(const struct program *program)
{
    setenv("RUN", "env", 1);
    return run_command(program->command);
}

static struct process start_with_retries(const struct program *program, const char *settings)
{
    const char *preload = text("LD_PRELOAD=%s/libretryshim.so", test_parameter("TEST_BUILD"));
    const char *launcher = program->launcher ? program->launcher : preload;
    setenv("RUN", text("env RETRY_REPORT=%s %s %s", REPORT_FILE, settings, launcher), 1);
    return start_command(program->command);
}

static void expect_answer(struct outcome outcome)
{
    if (outcome.status || outcome.signal || !strstr(outcome.out, ANSWER))
        FAIL("status %d, signal %d:\n%s%s", outcome.status, outcome.signal, outcome.out,
             outcome.err);
}

/* Messages carry times, process ids and local ports, which differ from run to run. */
static const char *without_numbers(const char *message)
{
    char *result = text("%s", message);
    char *end = result;
    for (const char *at = message; *at; at++)
        if (!isdigit((unsigned char)*at))
            *end++ = *at;
    *end = '\0';
    return result;
}

static void expect_same_ending(struct outcome retried, struct outcome bare)
{
    EXPECT_TEXT(without_numbers(retried.err), without_numbers(bare.err));
    EXPECT_EQ(retried.status, bare.status);
    EXPECT_EQ(retried.signal, bare.signal);
}

/* Java compiles its client first, which takes long beside other tests. */
static void await_first_attempt(void)
{
    for (long long start_ms = now_ms(); attempts_seen(PORT) == 0; sleep_ms(50))
        EXPECT(ms_since(start_ms) < 4LL * PATIENCE_MS);
}

static void reach_late_server(const struct program *program, int late_ms)
{
    if (program->service->listens_before_ready)
        add_rule("input", "tcp dport " SERVICE_PORT " reject with tcp reset");
    count_attempts(PORT);
    struct process client = start_with_retries(program, "RETRY_DEADLINE=30s");
    await_first_attempt();
    await_refusal();
    sleep_ms(late_ms);
    start_service(program->service);
    remove_rules("input");

    expect_answer(finish_command(client));
    EXPECT_ROW("connect", NULL, "recovered=1");
}

static void late_server(int index)
{
    reach_late_server(prepare(index, LOOPBACK), 1000);
    /* By name, the probes of its other addresses add handshakes. */
    EXPECT_ROW("connect", NULL, text("attempts=%d", attempts_seen(PORT)));
}

static void late_server_by_name(int index)
{
    reach_late_server(prepare(index, "localhost"), 300);
}

static void healthy_server_by_name(int index)
{
    const struct program *program = prepare(index, "localhost");
    start_service(program->service);
    struct outcome retried = finish_command(start_with_retries(program, ""));
    expect_answer(retried);
    expect_same_ending(retried, run_bare(program));
    EXPECT_ROW("connect", NULL, "succeeded=1 waited_ms=0");
    EXPECT_NO_RETRY();
}

/* The third packet is past the reach of a bare client, which a dropped first one is not. */
static void outlast(int index, const struct outage *outage)
{
    const struct program *program = prepare(index, outage->address);
    start_service(program->service);
    begin_outage(outage);
    count_attempts(PORT);
    struct process client = start_with_retries(program, "RETRY_DEADLINE=30s");
    await_first_attempt();
    AWAIT(attempts_seen(PORT) >= 3);
    end_outage(outage);
    expect_answer(finish_command(client));
    EXPECT_ROW("connect", NULL, outage == &dropped_packets ? "failed=0" : "recovered=1 failed=0");
}

static void icmp_reject(int index)
{
    outlast(index, &rejecting_router);
}

static void no_route(int index)
{
    outlast(index, &router_without_route);
}

static void failed_arp(int index)
{
    outlast(index, &missing_neighbour);
}

static void black_hole(int index)
{
    outlast(index, &dropped_packets);
}

static void late_nat_rule(int index)
{
    outlast(index, &missing_nat_rule);
}

static void no_server(int index)
{
    const struct program *program = prepare(index, LOOPBACK);
    struct outcome bare = run_bare(program);
    EXPECT(bare.status != 0 && *bare.err);
    struct outcome retried = finish_command(
        start_with_retries(program, "RETRY_DEADLINE=300ms RETRY_LOG_LEVEL=off RETRY_STATS=off"));
    expect_same_ending(retried, bare);
    EXPECT_TEXT(retried.out, bare.out);
    EXPECT_ROW("connect", DESTINATION, "failed>0 abandoned=0 last_error=ECONNREFUSED");
    EXPECT(report_sum("connect", NULL, "attempts") > report_sum("connect", NULL, "calls"));
}

/* gVisor refuses to disconnect a socket, so there can be no retry, and must be no other error. */
static void no_server_under_gvisor(int index)
{
    const struct program *program = prepare(index, LOOPBACK);
    leave_out_if(program->launcher, "gVisor has no seccomp notification to supervise with");
    write_file("line", program->command);
    const char *line = "runsc --rootless --network=none --ignore-cgroups --root=runsc do sh line";
    setenv("RUN", "env", 1);
    struct outcome bare = run_command(line);
    EXPECT(bare.status != 0 && *bare.err);
    setenv("RUN",
           text("env RETRY_LOG_LEVEL=off RETRY_STATS=off LD_PRELOAD=%s/libretryshim.so",
                test_parameter("TEST_BUILD")),
           1);
    expect_same_ending(run_command(line), bare);
    EXPECT(strcasestr(bare.err, "refused") || strcasestr(bare.err, "connect"));
}

int main(void)
{
    const struct test situations[] = {
        {.name = "late_server", .run = late_server},
        {.name = "late_server_by_name", .run = late_server_by_name},
        {.name = "healthy_server_by_name", .run = healthy_server_by_name},
        {.name = "no_server", .run = no_server},
        {.name = "no_server_under_gvisor", .run = no_server_under_gvisor},
        {.name = "icmp_reject", .run = icmp_reject},
        {.name = "no_route", .run = no_route},
        {.name = "failed_arp", .run = failed_arp},
        {.name = "black_hole", .run = black_hole},
        {.name = "late_nat_rule", .run = late_nat_rule},
    };
    for (int index = 0; index < program_count; index++) {
        for (int i = 0; i < COUNT_OF(situations); i++) {
            struct test test = situations[i];
            test.suite = programs[index].name;
            test.place = HERE;
            test.index = index;
            test.sandboxed = true;
            add_test(test);
        }
    }
    return run_tests();
}
