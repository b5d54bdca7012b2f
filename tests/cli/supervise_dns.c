/* The supervisor sees and retries the lookups of programs that bypass the library. */
#include "tests/cli/supervised.h"

#define CLUSTER "search a.svc.test svc.test test\noptions ndots:5\n"
#define LATE_PEER "--rules 'to=peer on=+EAI_NONAME' "
#define PEER_IP "127.0.0.3"

/* Go's resolver, glibc's and musl's. Each fetches a page from peer:7000. */
static const char *const clients[] = {
    "go-static fetch http://peer:7000/page",
    "busybox wget -q -O - http://peer:7000/page",
    "musl-static peer 7000",
};

static void start_network(const char *more_resolv_conf, const char *zone)
{
    write_file("/etc/resolv.conf", text("nameserver " LOOPBACK "\n%s", more_resolv_conf));
    write_file("page", GREETING);
    write_file("index.html", GREETING);
    start("exec busybox httpd -f -p " PEER_IP ":7000");
    AWAIT(*output_of("ss -Hltn src " PEER_IP ":7000"));
    if (zone)
        start_nameserver(LOOPBACK, zone);
}

static struct process start_until_logged(const char *flags, const char *client, const char *error)
{
    in_case(client);
    static int runs;
    const char *log = text("log%d", runs++);
    write_file(log, "");
    struct process run =
        start(text(SUPERVISED "--log-level info --log %s %s %s", log, flags, client));
    AWAIT(strstr(read_file(log), error));
    return run;
}

static void expect_every_client_waits(const char *flags, const char *before, const char *error,
                                      const char *after)
{
    for (int i = 0; i < COUNT_OF(clients); i++) {
        write_file(LOOPBACK, before);
        EXPECT(sh(text("timeout 1 %s", clients[i])).status != 0);
        struct process run = start_until_logged(flags, clients[i], error);
        write_file(LOOPBACK, after);
        EXPECT_CONTAINS(finish_command(run).out, GREETING);
        EXPECT_ROW("getaddrinfo", NULL, text("calls=%d recovered=%d", i + 1, i + 1));
        EXPECT_ROW("connect", "peer:7000", text("succeeded=%d", i + 1));
    }
}

SANDBOXED_TEST(late_name_is_awaited)
{
    start_network("", "");
    expect_every_client_waits(LATE_PEER, "", "EAI_NONAME", "peer " PEER_IP);
}

SANDBOXED_TEST(late_name_is_awaited_through_the_search_list)
{
    start_network(CLUSTER, "");
    expect_every_client_waits(LATE_PEER, "", "EAI_NONAME", "peer.svc.test " PEER_IP);
}

SANDBOXED_TEST(startup_awaits_a_late_name)
{
    start_network(CLUSTER, "");
    expect_every_client_waits("--startup 1m", "", "EAI_NONAME", "peer.a.svc.test " PEER_IP);
}

SANDBOXED_TEST(waiting_connect_follows_its_name)
{
    start_network("", "");
    for (int i = 0; i < COUNT_OF(clients); i++) {
        write_file(LOOPBACK, "peer 127.0.0.4");
        struct process run = start_until_logged("--resolve 100ms", clients[i], "ECONNREFUSED");
        write_file(LOOPBACK, "peer " PEER_IP);
        EXPECT_CONTAINS(finish_command(run).out, GREETING);
    }
    write_file("/etc/hosts", "127.0.0.4 peer\n");
    struct process run = start_until_logged("--resolve 100ms", clients[0], "ECONNREFUSED");
    write_file("/etc/hosts", PEER_IP " peer\n");
    EXPECT_CONTAINS(finish_command(run).out, GREETING);
    EXPECT_ROW("connect", "peer:7000", "calls=4 recovered=4");
}

SANDBOXED_TEST(dead_address_from_dns_gives_way_to_a_live_one)
{
    start_network("", "peer 127.0.0.2 " PEER_IP);
    output_of(text(SUPERVISED "%s", clients[0]));
    output_of(text(SUPERVISED "%s", clients[2]));
    EXPECT_ROW("connect", "peer:7000", "succeeded=2 waited_ms=0");
}

SANDBOXED_TEST(servfail_is_retried_by_default)
{
    start_network("", "");
    expect_every_client_waits("", "* SERVFAIL", "EAI_AGAIN", "peer " PEER_IP);
}

SANDBOXED_TEST(last_name_of_a_host_list_is_retried)
{
    start_network("", "* SERVFAIL");
    write_file("log", "");
    struct process run =
        start(SUPERVISED "--log-level info --log log go-static first other:7000,peer:7000");
    AWAIT(strstr(read_file("log"), "getaddrinfo peer"));
    write_file(LOOPBACK, "peer " PEER_IP);
    EXPECT_CONTAINS(finish_command(run).out, GREETING);
    EXPECT_ROW("getaddrinfo", "other", "attempts=1 failed=1");
    EXPECT_ROW("getaddrinfo", "peer", "recovered=1");
}

SANDBOXED_TEST(silent_nameserver_is_awaited)
{
    start_network("", "");
    expect_every_client_waits("", "* SILENT", "EAI_AGAIN", "peer " PEER_IP);
}

SANDBOXED_TEST(nameserver_that_starts_late_is_awaited)
{
    start_network("", NULL);
    struct process runs[COUNT_OF(clients)];
    for (int i = 0; i < COUNT_OF(clients); i++)
        runs[i] = start_until_logged("", clients[i], "EAI_AGAIN");
    start_nameserver(LOOPBACK, "peer " PEER_IP);
    for (int i = 0; i < COUNT_OF(clients); i++)
        EXPECT_CONTAINS(finish_command(runs[i]).out, GREETING);
    EXPECT_ROW("getaddrinfo", "peer", "calls=3 recovered=3");
}

SANDBOXED_TEST(wait_outlasts_the_resolvers_own_timeout)
{
    start_network("options timeout:2 attempts:2\n", "");
    struct process runs[COUNT_OF(clients)];
    for (int i = 0; i < COUNT_OF(clients); i++)
        runs[i] = start_until_logged(LATE_PEER "--deadline 1m", clients[i], "EAI_NONAME");
    sleep_ms(5000);
    write_file(LOOPBACK, "peer " PEER_IP);
    for (int i = 0; i < COUNT_OF(clients); i++) {
        in_case(clients[i]);
        EXPECT_CONTAINS(finish_command(runs[i]).out, GREETING);
    }
    EXPECT_ROW("getaddrinfo", "peer", "calls=3 recovered=3");
}

SANDBOXED_TEST(server_that_fails_now_and_then_does_not_undo_the_retries)
{
    start_network("", "peer FLAKY " PEER_IP);
    const char *out = output_of(
        SUPERVISED "--delay 1ms --rate unlimited dials -count 30 -workers 1 -lookup peer");
    EXPECT_EQ(figure(out, "ok"), 30);
}

SANDBOXED_TEST(program_gets_the_real_failure_after_one_deadline)
{
    start_network(CLUSTER, "");
    for (int i = 0; i < COUNT_OF(clients); i++) {
        in_case(clients[i]);
        struct outcome bare = sh(clients[i]);
        struct outcome outcome = sh(text(SUPERVISED LATE_PEER "--attempts 3 %s", clients[i]));
        EXPECT_EQ(outcome.status, bare.status);
        EXPECT_TEXT(outcome.err, bare.err);
    }
    EXPECT_ROW("getaddrinfo", NULL, "calls=3 attempts=9 failed=3");
}

SANDBOXED_TEST(name_that_does_not_exist_is_not_retried_by_default)
{
    start_network(CLUSTER, "");
    for (int i = 0; i < COUNT_OF(clients); i++)
        EXPECT_EQ(sh(text(SUPERVISED "%s", clients[i])).status, 1);
    EXPECT_ROW("getaddrinfo", "peer", "calls=3 attempts=3 failed=3 last_error=EAI_NONAME");
}

static void expect_no_client_waits(const char *flags)
{
    for (int i = 0; i < COUNT_OF(clients); i++) {
        in_case(clients[i]);
        EXPECT_CONTAINS(output_of(text(SUPERVISED "%s %s", flags, clients[i])), GREETING);
    }
    EXPECT_ROW("getaddrinfo", NULL, "failed=0 recovered=0 abandoned=0 waited_ms=0");
}

SANDBOXED_TEST(healthy_lookup_under_ndots_5_adds_no_wait)
{
    start_network(CLUSTER, "peer " PEER_IP);
    output_of("dials -lookup peer");
    long long bare_queries = count_occurrences(read_file(LOOPBACK ".log"), "peer");
    output_of(SUPERVISED "dials -count 2 -workers 1 -lookup peer");
    EXPECT_EQ(count_occurrences(read_file(LOOPBACK ".log"), "peer"), 3 * bare_queries);
    expect_no_client_waits("");
    expect_no_client_waits(LATE_PEER);
    EXPECT_ROW("getaddrinfo", NULL, "calls=8 succeeded=8");
}

SANDBOXED_TEST(servfail_for_one_type_adds_no_wait)
{
    start_network("options timeout:1 attempts:1\n", "peer NO-AAAA " PEER_IP);
    EXPECT_CONTAINS(output_of(text(SUPERVISED "%s", clients[0])), GREETING);
    EXPECT_CONTAINS(output_of(text(SUPERVISED "%s", clients[1])), GREETING);
    EXPECT_ROW("getaddrinfo", NULL, "failed=0 recovered=0 waited_ms=0");
}

SANDBOXED_TEST(dead_first_nameserver_adds_no_wait)
{
    start_network("nameserver 127.0.0.2\n", NULL);
    start_nameserver("127.0.0.2", "peer " PEER_IP);
    expect_no_client_waits("");
}

SANDBOXED_TEST(nameserver_may_have_an_ipv6_address)
{
    start_network("", NULL);
    write_file("/etc/resolv.conf", "nameserver ::1\n");
    start_nameserver("::1", "peer " PEER_IP);
    expect_no_client_waits("");
    EXPECT_ROW("connect", "peer:7000", "succeeded=3");
}

SANDBOXED_TEST(rule_by_name_reaches_the_connect)
{
    start_network("search example.test\n", "db.example.test 127.0.0.4");
    write_file("/etc/hosts", "127.0.0.5 cache.example.test cache # the old one\n");
    output_of(SUPERVISED "--attempts 1 --rules 'to=db attempts=3' dials db:7000");
    EXPECT_ROW("connect", "db:7000", "attempts=3");
    output_of(SUPERVISED "--attempts 1 --rules 'to=db.example.test attempts=4' dials "
                         "db.example.test:7000");
    EXPECT_ROW("connect", "db.example.test:7000", "attempts=4");
    output_of(SUPERVISED "--attempts 1 --rules 'to=cache attempts=5' dials cache:7000");
    EXPECT_ROW("connect", "cache:7000", "attempts=5");
}

SANDBOXED_TEST(faults_strike_lookups)
{
    start_network("", "peer " PEER_IP);
    const char *out = output_of(SUPERVISED "--chaos 'call=getaddrinfo fail=EAI_NONAME' dials "
                                           "-lookup peer");
    EXPECT_EQ(figure(out, "no such host"), 1);
    EXPECT_LACKS(read_file(LOOPBACK ".log"), "peer");
    out = output_of(SUPERVISED "--chaos 'call=getaddrinfo latency=300ms' dials -lookup peer");
    EXPECT_EQ(figure(out, "ok"), 1);
    EXPECT(figure(out, "us") >= 300000);
    for (int i = 0; i < COUNT_OF(clients); i++)
        output_of(
            text(SUPERVISED "--chaos 'call=getaddrinfo fail=EAI_AGAIN first=2' %s", clients[i]));
    EXPECT_ROW("getaddrinfo", "peer", "calls=5 injected=8 failed=1 recovered=3");
}

SANDBOXED_TEST(program_with_the_library_is_not_retried_twice)
{
    const char *programs[] = {"getent ahosts peer",
                              "env GODEBUG=netdns=cgo go-cgo fetch http://peer",
                              "env GODEBUG=netdns=go go-cgo fetch http://peer"};
    start_network("", "* SERVFAIL");
    for (int i = 0; i < COUNT_OF(programs); i++) {
        in_case(programs[i]);
        struct outcome outcome =
            sh(text(SUPERVISED "--log-level warn --attempts 3 %s", programs[i]));
        EXPECT_EQ(count_occurrences(outcome.err, "gave up"), 1);
        EXPECT_CONTAINS(outcome.err, "gave up after 3 attempts");
    }
}

SANDBOXED_TEST(name_that_go_looks_up_through_libc_is_learnt)
{
    start_network("", "peer " PEER_IP);
    EXPECT_QUIET("GODEBUG=netdns=cgo " SUPERVISED "go-cgo fetch http://peer:7000/page", GREETING);
    EXPECT_ROW("connect", "peer:7000", "calls=1");
}

SANDBOXED_TEST(other_queries_pass)
{
    start_network("", "peer " PEER_IP);
    EXPECT_QUIET(SUPERVISED "busybox nslookup -type=mx peer",
                 output_of("busybox nslookup -type=mx peer"));
    EXPECT_EQ(report_rows("getaddrinfo", NULL), 0);
}

SANDBOXED_TEST(supervisor_says_when_it_is_out_of_descriptors)
{
    start_network("options timeout:1 attempts:1\n", "* SILENT");
    EXPECT_REFUSAL("ulimit -n 32; " SUPERVISED
                   "--log-level warn --attempts 1 sh -c 'for i in $(seq "
                   "12); do dials -lookup peer$i & done; wait'",
                   0, "out of descriptors (the limit is 32)");
}
