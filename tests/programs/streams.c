/* Real event loops under faults on their open connections. See downloads/download.sh. */
#include "tests/programs/services.h"
#include "tests/support/check/suite.h"
#include "tests/support/clock.h"
#include "tests/support/process.h"
#include "tests/support/report.h"

#include <stdlib.h>

#define DOWNLOAD "\"$TEST_SOURCE/tests/programs/downloads/download.sh\" "
#define PLAIN "http://127.0.0.1:7000/"
#define SECURE "https://127.0.0.1:7443/"
#define TO_SERVER "to=:7000,:7443 "

/* By poll, by level-triggered epoll, and nginx by edge-triggered epoll. */
static const char *const clients[] = {"curl", "asyncio-poll", "asyncio", "node", "java", "nginx"};

static void serve(const char *url)
{
    setenv("URL", url, 1);
    must_run("seq 100000 >body");
    start_command("exec " DOWNLOAD "serve");
    AWAIT(file_exists("serving"));
}

static void run_under(const char *rules)
{
    setenv("RUN", text("env LD_PRELOAD=%s/libretryshim.so", test_parameter("TEST_BUILD")), 1);
    setenv("RETRY_CHAOS", rules, 1);
    setenv("RETRY_ATTEMPTS", "1", 1);
    setenv("RETRY_STATS", "off", 1);
    setenv("RETRY_REPORT", REPORT_FILE, 1);
}

/* From the server's first request to its last. */
static long serving_ms(void)
{
    return strtol(must_run("awk 'NR == 1 { first = $1 } END { print int(($1 - first) * 1000) }' "
                           "requests"),
                  NULL, 10);
}

static void expect_whole_bodies(int client, int rounds, int width)
{
    must_run(text(DOWNLOAD "%s %d %d 30 >received && for i in $(seq %d); do cat body; done | "
                           "cmp - received",
                  clients[client], rounds, width, rounds * width));
}

static void every_byte_arrives(int client, const char *url)
{
    serve(url);
    run_under(TO_SERVER "bandwidth=2MB latency=20ms; " TO_SERVER "call=send latency=5ms; " TO_SERVER
                        "call=send,recv fail=short chance=50%");
    expect_whole_bodies(client, 2, 1);
    EXPECT(serving_ms() >= 290); /* the body has 588,895 bytes */
    EXPECT_ROW("recv", NULL, "injected>10 failed=0");
}

static void every_byte_arrives_in_the_clear(int client)
{
    every_byte_arrives(client, PLAIN);
}

static void every_byte_arrives_over_tls(int client)
{
    every_byte_arrives(client, SECURE);
}

static void ten_slow_answers_overlap(int client)
{
    serve(PLAIN);
    must_run("echo small >body");
    run_under(TO_SERVER "call=recv latency=1s");
    expect_whole_bodies(client, 2, 10);
    EXPECT_BETWEEN(serving_ms(), 1000, 9000);
}

/* Its messages and status. Only curl's count of milliseconds may differ from run to run. */
static const char *ending(int client, int timeout_s)
{
    return must_run(text("{ " DOWNLOAD "%s 1 1 %d >/dev/null; echo \"status $?\"; } 2>&1 | "
                         "sed 's/after [0-9]* milli//'",
                         clients[client], timeout_s));
}

static void compare_with_real(int client, const char *failure, int bytes, int timeout_s)
{
    in_case(text("%s after %d bytes", failure, bytes));
    setenv("RUN", "env", 1);
    write_file("manner", text("%s %d", failure, bytes));
    const char *real = ending(client, timeout_s);
    EXPECT_LACKS(real, "status 0");
    must_run("rm manner");
    run_under(text(TO_SERVER "call=recv fail=%s bytes=%d", failure, bytes));
    EXPECT_TEXT(ending(client, timeout_s), real);
}

static void cut_reads_like_a_real_one(int client)
{
    serve(PLAIN);
    for (int bytes = 0; bytes <= 50000; bytes += 50000) {
        compare_with_real(client, "reset", bytes, 30);
        compare_with_real(client, "eof", bytes, 30);
    }
}

static void stall_fires_the_programs_time_out(int client)
{
    serve(PLAIN);
    compare_with_real(client, "stall", 50000, 3);
    compare_with_real(client, "stall", 0, 2);
    const char *real = ending(client, 2);
    in_case("a black hole");
    must_run("rm requests");
    run_under(TO_SERVER "fail=stall");
    EXPECT_TEXT(ending(client, 2), real);
    EXPECT(!file_exists("requests"));
}

static void late_send_fires_the_programs_time_out(int client)
{
    serve(PLAIN);
    run_under(TO_SERVER "call=send latency=1h");
    EXPECT_LACKS(ending(client, 1), "status 0");
    EXPECT(!file_exists("requests"));
}

#define KIND(name)  \
    {               \
#name, name \
    }

__attribute__((constructor)) static void add_each_for_every_client(void)
{
    static const struct {
        const char *name;
        void (*run)(int client);
    } kinds[] = {
        KIND(every_byte_arrives_in_the_clear),   KIND(every_byte_arrives_over_tls),
        KIND(ten_slow_answers_overlap),          KIND(cut_reads_like_a_real_one),
        KIND(stall_fires_the_programs_time_out), KIND(late_send_fires_the_programs_time_out),
    };
    for (int kind = 0; kind < COUNT_OF(kinds); kind++)
        for (int client = 0; client < COUNT_OF(clients); client++)
            add_test((struct test){.name = text("%s_%s", clients[client], kinds[kind].name),
                                   .place = HERE,
                                   .run = kinds[kind].run,
                                   .index = client,
                                   .sandboxed = true});
}

SANDBOXED_TEST(file_that_nginx_sends_to_its_clients_is_cut)
{
    must_run("seq 100000 >body; \"$TEST_SOURCE/tests/programs/clients/nginx-config.sh\" 8000 "
             "'sendfile on; root .' >web.conf");
    run_under("listen=:8000 fail=reset bytes=200000 first=1; listen=:8000 bandwidth=5MB");
    start_command("exec unshare --map-user=1000 --map-group=1000 $RUN nginx -e stderr -p . "
                  "-c web.conf");
    AWAIT(file_exists("nginx-8000.pid"));
    EXPECT_EQ(run_command("curl -s -o part http://127.0.0.1:8000/body").status, 56);
    must_run("curl -s http://127.0.0.1:8000/body | cmp - body");
}

SANDBOXED_TEST(psql_gives_up_on_a_connection_that_an_error_has_killed)
{
    static const char *const errors[] = {"EPIPE", "ECONNRESET"};
    prepare_service(&postgresql_service);
    start_service(&postgresql_service);
    for (int i = 0; i < COUNT_OF(errors); i++) {
        run_under(text("to=:7000 call=send fail=%s every=2", errors[i]));
        struct outcome psql =
            run_command("timeout 8 $RUN psql -X 'host=127.0.0.1 port=7000 user=tester "
                        "dbname=postgres sslmode=disable gssencmode=disable' -c 'select 1'");
        EXPECT_EQ(psql.status, 2);
        EXPECT_CONTAINS(psql.err, "server closed the connection unexpectedly");
    }
}

static long system_calls(const char *launcher, int round_trips)
{
    write_file("trips.py", "import select, socket, sys\n"
                           "server = socket.create_server(('127.0.0.1', 7000))\n"
                           "near = socket.create_connection(('127.0.0.1', 7000))\n"
                           "far = server.accept()[0]\n"
                           "for _ in range(int(sys.argv[1])):\n"
                           "    near.send(b'x'); far.sendmsg([far.recv(9)])\n"
                           "    select.select([near], [], []); near.recv(9)\n");
    return strtol(must_run(text("strace -f -o trace %s python3 -I trips.py %d && wc -l <trace",
                                launcher, round_trips)),
                  NULL, 10);
}

SANDBOXED_TEST(call_that_is_covered_but_not_struck_adds_no_system_call)
{
    static const char *const rules[] = {
        "call=send,recv fail=EIO chance=0",
        "call=send,recv latency=1s after=1h",
        "call=send,recv fail=EIO every=9999",
        "fail=reset bytes=1GB",
        "fail=down after=1h",
        "fail=stall chance=0; bandwidth=1kB chance=0",
    };
    const char *run = text("%s/retryshim run --seed 1 --", test_parameter("TEST_BUILD"));
    for (int i = 0; i < COUNT_OF(rules); i++) {
        in_case(rules[i]);
        run_under(rules[i]);
        /* A count that processes share has to go through their file. */
        const char *launcher = i == 0 ? run : "$RUN";
        EXPECT_BETWEEN(system_calls(launcher, 1001) - system_calls(launcher, 1), 4950, 5050);
    }
}
