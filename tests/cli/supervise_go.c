/* Under the supervisor, a Go program keeps its own time-outs, threads and errors. */
#include "tests/cli/supervised.h"

#include <sys/resource.h>

#define RCLONE "rclone --config /dev/null --retries 1 --low-level-retries 1 "
#define ETCDCTL "etcdctl --dial-timeout 8s --command-timeout 8s "

static void allow_many_descriptors(void)
{
    struct rlimit limit;
    MUST(getrlimit(RLIMIT_NOFILE, &limit));
    MUST(setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}));
}

static void give_name_a_dead_and_a_live_address(void)
{
    write_file("/etc/hosts", "127.0.0.2 two\n127.0.0.3 two\n");
}

static void start_etcd(void)
{
    start("exec etcd --data-dir etcd --listen-client-urls http://127.0.0.3:7001 "
          "--advertise-client-urls http://127.0.0.3:7001 --listen-peer-urls http://127.0.0.1:2380 "
          "--heartbeat-interval 10 --election-timeout 100 >etcd.log 2>&1");
}

static void start_web_server(void)
{
    write_file("page", GREETING);
    start("exec busybox httpd -f -p 127.0.0.3:7000");
    AWAIT(*output_of("ss -Hltn src 127.0.0.3:7000"));
}

SANDBOXED_TEST(own_timeout_ends_a_dial)
{
    EXPECT_EQ(figure(output_of("dials -timeout 1s " DESTINATION), "connection refused"), 1);
    const char *out = output_of(SUPERVISED "--deadline 1h dials -timeout 1s " DESTINATION);
    EXPECT_EQ(figure(out, "own time-out"), 1);
    EXPECT_ROW("connect", DESTINATION, "calls=1 attempts>2 abandoned=1");
}

SANDBOXED_TEST(own_timeout_ends_the_dials_of_rclone_and_etcdctl)
{
    const char *clients[] = {
        RCLONE "--contimeout 1s copyurl --stdout http://" DESTINATION "/page",
        "etcdctl --dial-timeout 1s --command-timeout 1s --endpoints " DESTINATION " get key"};
    for (int i = 0; i < COUNT_OF(clients); i++) {
        in_case(clients[i]);
        int bare_status = sh(clients[i]).status;
        EXPECT(bare_status != 0);
        EXPECT_EQ(sh(text(SUPERVISED "--deadline 1h %s", clients[i])).status, bare_status);
    }
    EXPECT_ROW("connect", DESTINATION, "abandoned>1 recovered=0");
}

SANDBOXED_TEST(dead_address_gives_way_to_a_live_one)
{
    give_name_a_dead_and_a_live_address();
    start_acceptor("", "127.0.0.3");
    EXPECT_EQ(figure(output_of("dials two:7000"), "ok"), 1);
    EXPECT_EQ(figure(output_of(SUPERVISED "dials two:7000"), "ok"), 1);
    EXPECT_ROW("connect", "two:7000", "failed=1 waited_ms=0");
}

SANDBOXED_TEST(host_list_is_read_from_the_caller)
{
    start_acceptor("", "127.0.0.3");
    output_of(SUPERVISED
              "--deadline 1h env PEERS=127.0.0.2:7000,127.0.0.3:7000 dials 127.0.0.2:7000");
    EXPECT_ROW("connect", "127.0.0.2:7000", "failed=1 waited_ms=0");
}

SANDBOXED_TEST(dead_address_does_not_delay_rclone)
{
    const char *client = RCLONE "copyurl --stdout http://two:7000/page";
    give_name_a_dead_and_a_live_address();
    start_web_server();
    EXPECT_TEXT(output_of(client), GREETING);
    EXPECT_TEXT(output_of(text(SUPERVISED "%s", client)), GREETING);
    EXPECT_ROW("connect", "two:7000", "succeeded>0 failed>0 waited_ms=0");
}

SANDBOXED_TEST(dead_address_does_not_delay_etcdctl)
{
    const char *client = ETCDCTL "--endpoints two:7001 put key value";
    give_name_a_dead_and_a_live_address();
    start_etcd();
    AWAIT(sh(client).status == 0);
    EXPECT_TEXT(output_of(text(SUPERVISED "%s", client)), "OK\n");
    EXPECT_ROW("connect", "two:7001", "succeeded>0 failed>0 waited_ms=0");
}

SANDBOXED_TEST(late_and_failing_names_are_awaited_by_rclone_and_etcdctl)
{
    const char *clients[] = {RCLONE "copyurl --stdout http://peer:7000/page",
                             ETCDCTL "--endpoints peer:7001 endpoint status"};
    write_file("/etc/resolv.conf", "nameserver 127.0.0.1\n");
    start_nameserver(LOOPBACK, "");
    start_web_server();
    start_etcd();
    EXPECT_REFUSAL(clients[0], 1, "no such host");
    AWAIT(sh(ETCDCTL "--endpoints 127.0.0.3:7001 endpoint status").status == 0);
    for (int i = 0; i < 2 * COUNT_OF(clients); i++) {
        in_case(clients[i / 2]);
        write_file(LOOPBACK, i % 2 ? "* SERVFAIL" : "");
        write_file("log", "");
        struct process run =
            start(text(SUPERVISED "--rules 'to=peer on=+EAI_NONAME' --log-level info --log log %s",
                       clients[i / 2]));
        AWAIT(strstr(read_file("log"), i % 2 ? "EAI_AGAIN" : "EAI_NONAME"));
        write_file(LOOPBACK, "peer 127.0.0.3");
        EXPECT_EQ(finish_command(run).status, 0);
    }
    EXPECT_ROW("getaddrinfo", "peer", "recovered=4 failed=0");
}

SANDBOXED_TEST(waiting_dials_pin_no_threads)
{
    allow_many_descriptors();
    const char *client = "dials -count 12000 " DESTINATION;
    EXPECT_EQ(figure(output_of(client), "connection refused"), 12000);
    const char *out = output_of(text(SUPERVISED "--deadline 1s %s", client));
    EXPECT_EQ(figure(out, "connection refused"), 12000);
    EXPECT_BETWEEN(figure(out, "threads"), 1, 99 + sysconf(_SC_NPROCESSORS_ONLN));
    EXPECT_ROW("connect", DESTINATION, "calls=12000 failed=12000");
}

/* But for the first of their line, they are looked at only every four seconds. */
SANDBOXED_TEST(crowd_of_dials_follows_its_first_success)
{
    allow_many_descriptors();
    count_attempts(PORT);
    struct process client = start(SUPERVISED "--deadline 1m dials -count 4000 " DESTINATION);
    AWAIT(attempts_seen(PORT) > 4100);
    int listener = listen_on(LOOPBACK, PORT);
    MUST(listen(listener, 4000));
    EXPECT(poll_one(listener, POLLIN, 1500));
    EXPECT_EQ(figure(finish_command(client).out, "ok"), 4000);
    EXPECT_ROW("connect", DESTINATION, "calls=4000 recovered>1000 failed=0");
}

SANDBOXED_TEST(burst_of_healthy_dials_needs_few_threads)
{
    allow_many_descriptors();
    start_acceptor("", LOOPBACK);
    output_of("CGO_ENABLED=1 GOCACHE=$BUILD/go-cache go build -o cgo-dials "
              "$SOURCE/tests/cli/clients/dials.go");
    const char *clients[] = {"dials", "./cgo-dials"};
    for (int i = 0; i < COUNT_OF(clients); i++) {
        in_case(clients[i]);
        const char *out =
            output_of(text("GOMAXPROCS=2 " SUPERVISED "%s -count 5000 " DESTINATION, clients[i]));
        EXPECT_EQ(figure(out, "ok"), 5000);
        EXPECT_BETWEEN(figure(out, "threads"), 1, 90);
    }
    EXPECT_ROW("connect", DESTINATION, "calls=10000 succeeded=10000");
}

/* A listener that closes resets what is in its backlog, which a bare dial can see too. */
SANDBOXED_TEST(timeouts_that_race_the_retries_give_no_wrong_outcome)
{
    start_acceptor("-flap 30ms", LOOPBACK);
    const char *out =
        output_of(SUPERVISED "--rate unlimited --breaker off --deadline 25ms dials "
                             "-count 10000 -workers 40 -race -timeout 60ms " DESTINATION);
    EXPECT_LACKS(out, "false success");
    in_case(out);
    EXPECT_EQ(figure(out, "ok") + figure(out, "own time-out") + figure(out, "connection refused") +
                  figure(out, "connection reset by peer"),
              10000);
    EXPECT_BETWEEN(figure(out, "connection reset by peer"), 0, kernel_count("Tcp", "EstabResets"));
    EXPECT_ROW("connect", DESTINATION, "recovered>0 failed>0 abandoned>0");
}

SANDBOXED_TEST(dial_gets_the_very_error_of_its_last_attempt)
{
    start_acceptor("", LOOPBACK);
    const char *out =
        output_of(SUPERVISED "--attempts 3 --chaos fail=EHOSTUNREACH dials " DESTINATION);
    EXPECT_EQ(figure(out, "no route to host"), 1);
    out = output_of(SUPERVISED "--attempts 3 dials 10.9.9.9:7000");
    EXPECT_EQ(figure(out, "network is unreachable"), 1);
    EXPECT_ROW("connect", NULL, "calls=2 attempts=6 failed=2");
}

SANDBOXED_TEST(first_attempt_that_fails_slowly_is_retried)
{
    add_link();
    struct process run = start(SUPERVISED "--log-level info --log log dials " FAR_IP ":7000");
    AWAIT(strstr(read_file("log"), "EHOSTUNREACH"));
    add_address(FAR_IP);
    start_acceptor("", FAR_IP);
    EXPECT_EQ(figure(finish_command(run).out, "ok"), 1);
}

SANDBOXED_TEST(probe_holds_a_dial_until_the_server_is_ready)
{
    const char *clients[] = {"go-static fetch http://127.0.0.3:7000/page",
                             "busybox wget -q -O - http://127.0.0.3:7000/page"};
    start_web_server();
    for (int i = 0; i < COUNT_OF(clients); i++) {
        in_case(clients[i]);
        output_of("rm -f healthy log; echo early >page");
        struct process run = start(
            text(SUPERVISED "--ready http:/healthy --log-level info --log log %s", clients[i]));
        AWAIT(strstr(read_file("log"), "127.0.0.3"));
        output_of("echo ready >page; touch healthy");
        EXPECT_TEXT(finish_command(run).out, "ready\n");
    }
    EXPECT_ROW("connect", NULL, "calls=2 recovered=2");
}

/* No event of the socket's own ends this wait. */
SANDBOXED_TEST(dial_ends_when_its_connection_has_lasted)
{
    start_acceptor("", LOOPBACK);
    const char *out = output_of(SUPERVISED "--ready 200ms dials -timeout 8s " DESTINATION);
    EXPECT_EQ(figure(out, "ok"), 1);
    EXPECT(figure(out, "us") >= 200000);
}

static long long cpu_of_children_ms(void)
{
    struct rusage usage;
    MUST(getrusage(RUSAGE_CHILDREN, &usage));
    return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000 +
           (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1000;
}

SANDBOXED_TEST(icmp_reject_does_not_spin)
{
    add_rule("output", "tcp dport 7000 reject");
    long long before_ms = cpu_of_children_ms();
    EXPECT_EQ(
        figure(output_of(SUPERVISED "--deadline 1s dials " DESTINATION), "connection refused"), 1);
    EXPECT_REFUSAL(SUPERVISED "--deadline 1s " STATIC_KNOCK, 1, "refused");
    EXPECT_BETWEEN(cpu_of_children_ms() - before_ms, 0, 300);
    EXPECT_ROW("connect", DESTINATION, "failed=2 attempts>6");
}

SANDBOXED_TEST(waiting_dials_cost_the_supervisor_no_descriptors)
{
    output_of("ulimit -n 48; " SUPERVISED "--deadline 1s sh -c 'for i in 1 2 3 4; do dials -count "
              "30 " DESTINATION " & done; wait'");
    EXPECT_ROW("connect", DESTINATION, "calls=120 failed=120");
}

SANDBOXED_TEST(programs_carry_on_when_the_supervisor_is_killed)
{
    start_acceptor("", "127.0.0.3");
    struct process run =
        start(SUPERVISED "--deadline 1h --log-level info --log log sh -c 'echo $PPID >supervisor; "
                         "busybox nc 127.0.0.1 7001 & dials -count 50 " DESTINATION "; wait; "
                         "dials -count 500 127.0.0.3:7000; exit 7'");
    AWAIT(strstr(read_file("log"), DESTINATION) && strstr(read_file("log"), ":7001"));
    output_of("kill -KILL $(cat supervisor)");
    struct outcome outcome = finish_command(run);
    EXPECT_CONTAINS(outcome.err, "the supervisor was killed");
    EXPECT_LACKS(outcome.out, "own time-out");
    EXPECT_EQ(figure(outcome.out, "ok"), 500);
    EXPECT_EQ(outcome.status, 7);
}
