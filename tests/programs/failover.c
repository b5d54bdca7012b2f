/*
 * Programs that have a plan of their own for a failure. Each situation is run bare, to show that
 * the plan works, and then preloaded with default settings.
 */
#include "tests/programs/services.h"
#include "tests/support/check/sandbox.h"
#include "tests/support/check/suite.h"
#include "tests/support/clock.h"
#include "tests/support/dns.h"
#include "tests/support/network.h"
#include "tests/support/process.h"
#include "tests/support/report.h"
#include "tests/support/sockets.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ONE "127.0.0.2"
#define TWO "127.0.0.3"
#define JAVA "java -XX:-UsePerfData -XX:TieredStopAtLevel=1 "

/* $RUN stands before the program under test. */
static void prepare(bool is_preloaded)
{
    setenv("CLIENTS", text("%s/tests/programs/clients", test_parameter("TEST_SOURCE")), 1);
    setenv("RUN",
           is_preloaded ? text("env RETRY_REPORT=" REPORT_FILE " LD_PRELOAD=%s/libretryshim.so",
                               test_parameter("TEST_BUILD"))
                        : "env",
           1);
}

#define BARE_AND_PRELOADED(id)         \
    static void id(bool is_preloaded); \
    SANDBOXED_TEST(id##_bare)          \
    {                                  \
        prepare(false);                \
        id(false);                     \
    }                                  \
    SANDBOXED_TEST(id##_preloaded)     \
    {                                  \
        prepare(true);                 \
        id(true);                      \
    }                                  \
    static void id(__attribute__((unused)) bool is_preloaded)

static pid_t start_listening(const char *command, const char *ip, int port)
{
    pid_t pid = start_command(text("exec %s >>servers.log 2>&1", command)).pid;
    AWAIT(*must_run(text("ss -Hltn src %s:%d", ip, port)));
    return pid;
}

static pid_t start_nginx(const char *run, const char *ip, int port, const char *server)
{
    const char *name = text("%s-%d", ip, port);
    write_file(name, text("daemon off; master_process off; pid %s.pid; events {} http {"
                          "access_log off; client_body_temp_path .; fastcgi_temp_path .;"
                          "proxy_temp_path .; scgi_temp_path .; uwsgi_temp_path .;"
                          "upstream pool { server " ONE ":7000; server " TWO ":7000; }"
                          "server { listen %s:%d; %s } }",
                          name, ip, port, server));
    return start_listening(text(AS_ORDINARY_USER "%s nginx -e stderr -p . -c %s", run, name), ip,
                           port);
}

static pid_t start_upstream(const char *ip)
{
    return start_nginx("", ip, PORT, "return 200;");
}

/* Requests go to each path in turn, 40 ms apart, and wait 5 s: half of the default deadline. */
static struct process start_requests(int count, const char *paths)
{
    return start_command(text("python3 \"$CLIENTS/paced-requests.py\" %d %s", count, paths));
}

static int failures_of(struct process requests)
{
    struct outcome outcome = finish_command(requests);
    EXPECT_TEXT(outcome.err, "");
    EXPECT_EQ(outcome.status, 0);
    return (int)strtol(outcome.out, NULL, 10);
}

/* An upstream closes the connections that it has not answered, which no retry can help. */
static void take_down(const char *ip)
{
    add_rule("input", text("ip daddr %s tcp flags syn reject with tcp reset", ip));
}

#define TO_POOL "location / { proxy_pass http://pool; }"

BARE_AND_PRELOADED(nginx_passes_over_a_dead_upstream)
{
    start_upstream(TWO);
    start_nginx("$RUN", LOOPBACK, 8000, TO_POOL);
    EXPECT_EQ(failures_of(start_requests(100, "/")), 0);
}

BARE_AND_PRELOADED(nginx_passes_over_a_dead_upstream_that_is_unlike_the_other)
{
    start_upstream(TWO);
    start_nginx("$RUN", LOOPBACK, 8000,
                "location / { proxy_pass http://mixed; } }"
                "upstream mixed { server " ONE ":7001; server " TWO ":7000;");
    EXPECT_EQ(failures_of(start_requests(100, "/")), 0);
}

/* Nothing shows that there is a backup until nginx has had an error. */
BARE_AND_PRELOADED(nginx_turns_to_its_backup_once_a_client_has_given_up)
{
    start_upstream(TWO);
    start_nginx("$RUN", LOOPBACK, 8000,
                "location / { proxy_pass http://backed; } }"
                "upstream backed { server " ONE ":7000; server " TWO ":7000 backup;");
    EXPECT_BETWEEN(failures_of(start_requests(150, "/")), 0, is_preloaded ? 8 : 0);
}

static void start_haproxy(const char *servers)
{
    write_file("haproxy.cfg", text("global\n maxconn 200\n nbthread 2\n"
                                   "listen proxy\n bind " LOOPBACK ":8000\n mode http\n"
                                   " balance roundrobin\n option redispatch\n timeout connect 10s\n"
                                   " timeout client 30s\n timeout server 30s\n%s\n",
                                   servers));
    start_listening("$RUN haproxy -db -f haproxy.cfg", LOOPBACK, 8000);
}

BARE_AND_PRELOADED(haproxy_passes_over_a_dead_upstream)
{
    start_upstream(TWO);
    start_haproxy("server one " ONE ":7000\n server two " TWO ":7000");
    EXPECT_EQ(failures_of(start_requests(100, "/")), 0);
}

#define WITH_CHECKED_BACKUP "server one " ONE ":7000 check\n server two " TWO ":7000 check backup"

BARE_AND_PRELOADED(haproxy_finds_its_backup_by_a_tcp_check)
{
    start_upstream(TWO);
    start_haproxy(WITH_CHECKED_BACKUP);
    EXPECT_EQ(failures_of(start_requests(50, "/")), 0);
}

BARE_AND_PRELOADED(haproxy_finds_its_backup_by_an_http_check)
{
    start_upstream(TWO);
    start_haproxy("option httpchk\n" WITH_CHECKED_BACKUP);
    EXPECT_EQ(failures_of(start_requests(50, "/")), 0);
}

BARE_AND_PRELOADED(nginx_outlasts_a_restart_of_its_only_upstream)
{
    start_upstream(ONE);
    start_nginx("$RUN", LOOPBACK, 8000, "location / { proxy_pass http://" ONE ":7000; }");
    struct process requests = start_requests(75, "/");
    AWAIT(file_exists("requesting"));
    take_down(ONE);
    sleep_ms(1200);
    remove_rules("input");
    EXPECT_EQ(failures_of(requests) == 0, is_preloaded);
}

/* The first to go is the first to return, while nginx still leaves it out. */
BARE_AND_PRELOADED(nginx_outlasts_a_restart_of_its_whole_pool)
{
    start_upstream(ONE);
    start_upstream(TWO);
    start_nginx("$RUN", LOOPBACK, 8000, TO_POOL);
    struct process requests = start_requests(100, "/");
    AWAIT(file_exists("requesting"));
    take_down(ONE);
    sleep_ms(500);
    take_down(TWO);
    sleep_ms(800);
    must_run("nft insert rule inet test input ip daddr " ONE " accept");
    sleep_ms(500);
    remove_rules("input");
    EXPECT_EQ(failures_of(requests) == 0, is_preloaded);
}

BARE_AND_PRELOADED(nginx_loses_one_call_to_unrelated_services_on_one_port)
{
    start_upstream(ONE);
    start_upstream(TWO);
    start_nginx("$RUN", LOOPBACK, 8000,
                "location /one { proxy_pass http://" ONE ":7000; }"
                "location /two { proxy_pass http://" TWO ":7000; }");
    struct process requests = start_requests(150, "/one /two");
    AWAIT(file_exists("requesting"));
    for (int outage = 0; outage < 3; outage++) {
        take_down(outage == 1 ? TWO : ONE);
        sleep_ms(800);
        remove_rules("input");
        sleep_ms(400);
    }
    EXPECT_EQ(failures_of(requests) <= 1, is_preloaded);
}

/* db2 is the one that runs. */
static void expect_second_database_to_answer(const char *command, bool is_preloaded)
{
    write_file("/etc/hosts", ONE " db1\n" LOOPBACK " db2\n");
    prepare_service(&postgresql_service);
    start_service(&postgresql_service);
    EXPECT_CONTAINS(must_run(command), ANSWER);
    if (is_preloaded)
        EXPECT_ROW("connect", "db1:7000", "calls=1 attempts=1");
}

#define PSQL "psql -XAt -p 7000 -U tester -c \"select '" ANSWER "'\" "

BARE_AND_PRELOADED(libpq_walks_the_hosts_of_an_argument)
{
    expect_second_database_to_answer("$RUN " PSQL "'host=db1,db2 dbname=postgres'", is_preloaded);
}

BARE_AND_PRELOADED(libpq_walks_the_hosts_of_a_variable)
{
    expect_second_database_to_answer("PGHOST=db1,db2 $RUN " PSQL "postgres", is_preloaded);
}

BARE_AND_PRELOADED(jdbc_walks_its_hosts_within_its_login_timeout)
{
    expect_second_database_to_answer(
        "$RUN " JAVA "-cp /usr/share/java/postgresql.jar \"$CLIENTS/HostListClient.java\" "
        "'jdbc:postgresql://db1:7000,db2:7000/postgres?user=tester&loginTimeout=5'",
        is_preloaded);
}

/* The loop catches a refusal, and would crash on a time-out. */
static void expect_wait_loop_to_last(const char *library, const struct service *service)
{
    prepare_service(service);
    struct process client =
        start_command(text("$RUN /usr/bin/python3 \"$CLIENTS/wait-loop.py\" %s", library));
    await_refusal();
    sleep_ms(2000);
    start_service(service);
    struct outcome outcome = finish_command(client);
    EXPECT_LACKS(outcome.err, "Traceback");
    EXPECT_CONTAINS(outcome.out, "refused");
    EXPECT_EQ(outcome.status, 0);
}

BARE_AND_PRELOADED(wait_loop_on_httpx_gets_its_refusal)
{
    expect_wait_loop_to_last("httpx", &nginx_service);
}

BARE_AND_PRELOADED(wait_loop_on_redis_py_gets_its_refusal)
{
    expect_wait_loop_to_last("redis", &redis_service);
}

BARE_AND_PRELOADED(redis_replica_answers_while_its_master_has_no_name)
{
    struct dns *dns = start_dns((struct dns_plan){.fault = DNS_SERVFAIL});
    start_listening("$RUN redis-server --save '' --bind " LOOPBACK " --port 7001", LOOPBACK, 7001);
    EXPECT_CONTAINS(must_run("timeout 5 redis-cli -p 7001 replicaof master.test 7000"), "OK");
    AWAIT(dns->queries > 0);
    for (int i = 0; i < 5; i++) {
        EXPECT_CONTAINS(must_run("timeout 5 redis-cli -p 7001 ping"), "PONG");
        sleep_ms(300);
    }
}

/* libuv runs two lookups at a time, so two that wait would hold up all the others. */
BARE_AND_PRELOADED(node_server_resolves_healthy_names_while_two_lookups_fail)
{
    write_file("/etc/hosts", LOOPBACK " healthy.test\n");
    struct dns *dns = start_dns((struct dns_plan){.fault = DNS_SERVFAIL});
    start_listening("$RUN node \"$CLIENTS/lookup-server.mjs\"", LOOPBACK, 8000);
    for (int i = 0; i < 2; i++) {
        int queries = dns->queries;
        start_command(text("curl --disable -s http://" LOOPBACK ":8000/broken%d.test", i));
        AWAIT(dns->queries > queries);
    }
    sleep_ms(500);
    EXPECT_TEXT(must_run("curl --disable -sS -m 5 http://" LOOPBACK ":8000/healthy.test"),
                LOOPBACK);
}

/* Bare, it fails: the server is late, and it never tries the name's second address. */
SANDBOXED_TEST(java_socket_is_rescued_on_the_first_of_two_addresses)
{
    prepare(true);
    setenv("HOST", "api.test", 1);
    setenv("PORT", SERVICE_PORT, 1);
    start_dns((struct dns_plan){.addresses = ONE " " TWO});
    struct process client = start_command("$RUN " JAVA "\"$CLIENTS/SocketClient.java\"");
    await_refusal();
    sleep_ms(500);
    start_nginx("", "0.0.0.0", PORT, "return 200 " ANSWER ";");
    EXPECT_CONTAINS(finish_command(client).out, ANSWER);
}

/* It listens on all its addresses at once, and is as far from ready on each. */
SANDBOXED_TEST(database_in_recovery_is_no_stand_in_for_itself)
{
    static const char *const hosts[] = {"localhost", LOOPBACK ",::1"};
    struct service recovering = postgresql_service;
    recovering.serve = text("%s -h '*' -c hot_standby=off -c restore_command='sleep 0.3; false'",
                            recovering.serve);
    prepare(true);
    prepare_service(&recovering);
    write_file("data/recovery.signal", "");
    struct process clients[COUNT_OF(hosts)];
    for (int i = 0; i < COUNT_OF(hosts); i++)
        clients[i] = start_command(text("RETRY_DEADLINE=1m $RUN " PSQL "-h %s postgres", hosts[i]));
    await_refusal();
    sleep_ms(1000);
    start_service(&recovering);
    for (int i = 0; i < COUNT_OF(hosts); i++) {
        in_case(hosts[i]);
        EXPECT_CONTAINS(finish_command(clients[i]).out, ANSWER);
    }
}
