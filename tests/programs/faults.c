/* Real programs cannot tell an injected fault from a real one, and meet it as often as asked. */
#include "tests/programs/programs.h"
#include "tests/support/check/suite.h"
#include "tests/support/dns.h"
#include "tests/support/network.h"
#include "tests/support/process.h"
#include "tests/support/report.h"

#include <stdlib.h>
#include <string.h>

#define NAME "web.test"
#define QUIET "RETRY_ATTEMPTS=1 RETRY_STATS=off "
#define THIRTY_PER_CENT "RETRY_CHAOS='fail=ECONNREFUSED,EAI_AGAIN chance=30%' "
#define MANY_REQUESTS "$RUN python3 \"$CLIENTS/many-requests.py\""

static const char *const clients[] = {"curl", "python_asyncio", "node_fetch"};

static const char *command_of(const char *name)
{
    in_case(name);
    for (int i = 0; i < program_count; i++)
        if (strcmp(programs[i].name, name) == 0)
            return programs[i].command;
    FAIL("no program is named %s", name);
}

static void aim_at_name(void)
{
    setenv("CLIENTS", text("%s/tests/programs/clients", test_parameter("TEST_SOURCE")), 1);
    setenv("HOST", NAME, 1);
    setenv("PORT", SERVICE_PORT, 1);
    setenv("URL", "http://" NAME ":" SERVICE_PORT "/", 1);
    prepare_service(&nginx_service);
}

/* Its output and status. Only curl's count of milliseconds may differ from run to run. */
static const char *ending(const char *command, const char *settings)
{
    const char *preload = text("env LD_PRELOAD=%s/libretryshim.so", test_parameter("TEST_BUILD"));
    setenv("RUN", settings ? preload : "env", 1);
    return must_run(text("export RETRY_REPORT=%s %s; { %s; echo \"status $?\"; } 2>&1 | "
                         "sed 's/after [0-9]* ms//'",
                         REPORT_FILE, settings ? settings : "", command));
}

static void record_real_failures(const char **endings)
{
    for (int i = 0; i < COUNT_OF(clients); i++) {
        endings[i] = ending(command_of(clients[i]), NULL);
        EXPECT_LACKS(endings[i], "status 0");
    }
}

static void expect_same_when_injected(const char *const *real_endings, const char *error)
{
    start_dns((struct dns_plan){0});
    start_service(&nginx_service);
    for (int i = 0; i < COUNT_OF(clients); i++) {
        const char *command = command_of(clients[i]);
        EXPECT_CONTAINS(ending(command, NULL), ANSWER);
        EXPECT_TEXT(ending(command, text(QUIET "RETRY_CHAOS=fail=%s", error)), real_endings[i]);
    }
}

static void compare_with_real(enum dns_fault resolver, const char *error)
{
    const char *real_endings[COUNT_OF(clients)];
    aim_at_name();
    struct dns *dns = start_dns((struct dns_plan){.fault = resolver});
    record_real_failures(real_endings);
    stop_fixture(dns->pid);
    expect_same_when_injected(real_endings, error);
}

SANDBOXED_TEST(injected_refusal_reads_like_a_closed_port)
{
    compare_with_real(DNS_HEALTHY, "ECONNREFUSED");
}

SANDBOXED_TEST(injected_eai_again_reads_like_servfail)
{
    compare_with_real(DNS_SERVFAIL, "EAI_AGAIN");
}

static void serve_name(void)
{
    aim_at_name();
    start_dns((struct dns_plan){0});
    start_service(&nginx_service);
}

static int failed_requests(const char *settings)
{
    const char *output = ending(MANY_REQUESTS, settings);
    EXPECT_CONTAINS(output, "status 0");
    return (int)strtol(output, NULL, 10);
}

/* A request needs a lookup and a connect, so 1 - 0.7 * 0.7 of them fail, give or take 16. */
SANDBOXED_TEST(requests_fail_as_often_as_the_chance_predicts)
{
    serve_name();
    int failures = failed_requests(QUIET THIRTY_PER_CENT "RETRY_SEED=1");
    EXPECT_BETWEEN(failures, 510 - 50, 510 + 50);
    EXPECT_ROW(NULL, NULL, text("failed=%d injected=%d", failures, failures));
    EXPECT_EQ(kernel_count("Tcp", "PassiveOpens"), 1000 - failures);
}

SANDBOXED_TEST(real_senders_deliver_every_byte_through_short_sends_and_enobufs)
{
    static const char *const senders[] = {
        "socat -u - TCP:127.0.0.1:7000 <sent",
        "node -e 'fs.createReadStream(\"sent\").pipe(net.connect(7000, \"127.0.0.1\"))'",
        "python3 -c 'import asyncio, socket; s = socket.create_connection((\"127.0.0.1\", 7000)); "
        "s.setblocking(False); loop = asyncio.new_event_loop(); "
        "loop.run_until_complete(loop.sock_sendall(s, open(\"sent\", \"rb\").read()))'",
    };
    must_run("seq 2000000 >sent");
    for (int i = 0; i < COUNT_OF(senders); i++) {
        in_case(senders[i]);
        struct process sink = start_command("socat -u TCP-LISTEN:7000,reuseaddr - | cmp - sent");
        EXPECT_TEXT(ending(text("rm -f " REPORT_FILE "; $RUN %s", senders[i]),
                           "RETRY_STATS=off RETRY_LOG_LEVEL=off RETRY_SEND_DEADLINE=20s "
                           "RETRY_CHAOS='to=:7000 fail=short,ENOBUFS chance=70%' RETRY_SEED=1"),
                    "status 0\n");
        EXPECT_EQ(finish_command(sink).status, 0);
        EXPECT_ROW("send", "127.0.0.1:7000", "injected>1 recovered>0 failed=0");
    }
}

SANDBOXED_TEST(seed_repeats_the_faults)
{
    const char *command = "$RUN bash -c 'for i in {1..64}; do : >/dev/tcp/127.0.0.1/7000; done'";
    const char *chaos = QUIET "RETRY_CHAOS='fail=EIO chance=50%' RETRY_SEED=";
    const char *first = ending(command, text("%s7", chaos));
    EXPECT_TEXT(ending(command, text("%s7", chaos)), first);
    EXPECT_LACKS(ending(command, text("%s8", chaos)), first);
    EXPECT_LACKS(ending(command, chaos), ending(command, chaos));
}

SANDBOXED_TEST(processes_that_share_a_state_share_the_counts_and_draws)
{
    const char *command = "for i in $(seq 100); do $RUN bash -c ': >/dev/tcp/127.0.0.1/7000'; done";
    ending(command, QUIET "RETRY_STATE=counted RETRY_CHAOS='fail=EIO first=7'");
    EXPECT_ROW("connect", NULL, "calls=100 injected=7");
    ending(command, QUIET "RETRY_STATE=drawn RETRY_SEED=1 " THIRTY_PER_CENT);
    EXPECT_BETWEEN(report_sum("connect", NULL, "injected") - 7, 15, 45);
}

SANDBOXED_TEST(default_policy_hides_every_one_of_those_faults)
{
    serve_name();
    EXPECT_EQ(failed_requests(THIRTY_PER_CENT "RETRY_SEED=1 RETRY_STATS=off RETRY_LOG_LEVEL=off"),
              0);
    EXPECT_ROW("getaddrinfo", NAME, "calls=1000 failed=0 recovered>250 recovered<350");
    EXPECT_ROW("connect", NULL, "calls=1000 failed=0 recovered>250 recovered<350");
}
