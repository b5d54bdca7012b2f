/* RETRY_RULES gives each destination, call and program a policy of its own. */
#include "tests/support/probes.h"
#include "tests/support/scenario.h"

#include <netdb.h>
#include <sys/un.h>

#define RULES(rules) "RETRY_ATTEMPTS=2 RETRY_DELAY=1ms RETRY_BREAKER=off RETRY_RULES='" rules "'"

static void name_some_hosts(void)
{
    write_file("/etc/hosts", "127.0.0.2 db\n127.0.0.3 cache.svc.test\n127.0.0.4 web\n"
                             "127.0.0.4 api\n");
}

SCENARIO(rules_select_by_address_block_and_port,
         RULES("to=127.0.1.0/24 attempts=3; to=:7001 attempts=4; to=[::1]:7000,127.0.1.9 "
               "attempts=5"))
{
    EXPECT_EQ(attempts_to(LOOPBACK, PORT), 2);
    EXPECT_EQ(attempts_to("127.0.1.1", PORT), 3);
    EXPECT_EQ(attempts_to("::ffff:127.0.1.1", PORT), 3);
    EXPECT_EQ(attempts_to("127.0.1.1", OTHER_PORT), 4);
    EXPECT_EQ(attempts_to("127.0.1.9", OTHER_PORT), 5);
    EXPECT_EQ(attempts_to("::1", PORT), 5);
}

SCENARIO(connect_matches_the_name_that_was_looked_up,
         RULES("to=db:7000 attempts=3; to=*.svc.test attempts=4; to=api attempts=5"))
{
    name_some_hosts();
    EXPECT_EQ(attempts_to("127.0.0.2", PORT), 2);
    EXPECT_EQ(attempts_to_name("db", PORT), 3);
    EXPECT_EQ(attempts_to_name("db", OTHER_PORT), 2);
    EXPECT_EQ(attempts_to_name("cache.svc.test", PORT), 4);
    in_case("two names of one address");
    EXPECT_EQ(attempts_to_name("api", PORT), 5);
    EXPECT_EQ(attempts_to_name("web", PORT), 2);
    EXPECT_EQ(attempts_to_name("api", PORT), 5);
}

AFTERWARDS(connect_matches_the_name_that_was_looked_up)
{
    EXPECT_ROW("connect", "db:7000", "calls=1 attempts=3");
    EXPECT_ROW("connect", "api:7000", "calls=2 attempts=10");
}

SCENARIO(rule_for_a_domain_covers_a_short_name_and_its_connect,
         RULES("to=*.svc.test on=+EAI_NONAME attempts=4"))
{
    write_file("/etc/resolv.conf", "nameserver 127.0.0.1\nsearch ns.svc.test\noptions ndots:5\n");
    name_some_hosts();
    start_dns((struct dns_plan){.fault = DNS_NXDOMAIN});
    EXPECT_EQ(count_addresses("n-0.nodes"), EAI_NONAME);
    EXPECT_EQ(count_addresses("whole.example"), EAI_NONAME);
    EXPECT_EQ(attempts_to_name("db", PORT), 4);
    EXPECT_EQ(attempts_to(LOOPBACK, PORT), 2);
}

AFTERWARDS(rule_for_a_domain_covers_a_short_name_and_its_connect)
{
    EXPECT_ROW("getaddrinfo", "n-0.nodes", "attempts=4");
    EXPECT_ROW("getaddrinfo", "whole.example", "attempts=1");
}

static void *look_up_db(void *unused)
{
    EXPECT_EQ(count_addresses("db"), 1);
    return unused;
}

SCENARIO(name_is_known_from_a_lookup_in_another_thread, RULES("to=db attempts=4"))
{
    name_some_hosts();
    join_thread(start_thread(look_up_db, NULL));
    EXPECT_EQ(await_outcome(begin_connect("127.0.0.2", PORT)), ECONNREFUSED);
}

AFTERWARDS(name_is_known_from_a_lookup_in_another_thread)
{
    EXPECT_ROW("connect", "db:7000", "calls=1 attempts=4");
}

SCENARIO(rules_add_up_key_by_key_and_a_lookup_ignores_the_port,
         RULES("to=db.test:5432 on=+EAI_NONAME attempts=9; call=getaddrinfo attempts=3; "
               "call=connect attempts=7"))
{
    start_dns((struct dns_plan){.fault = DNS_NXDOMAIN});
    EXPECT_EQ(count_addresses("db.test"), EAI_NONAME);
    EXPECT_EQ(count_addresses("other.test"), EAI_NONAME);
}

AFTERWARDS(rules_add_up_key_by_key_and_a_lookup_ignores_the_port)
{
    EXPECT_ROW("getaddrinfo", "db.test", "attempts=3");
    EXPECT_ROW("getaddrinfo", "other.test", "attempts=1");
}

SCENARIO(rule_selects_by_program, RULES("program=scenario-* attempts=3; program=nmap attempts=1"))
{
    EXPECT_EQ(attempts_to(LOOPBACK, PORT), 3);
}

SCENARIO(mistake_in_the_variable_costs_its_word_or_its_rule,
         RULES("to=:7000 deadline=5 attempts=3; too=:7001 attempts=9; to=:7002 attempts=4"))
{
    EXPECT_EQ(attempts_to(LOOPBACK, 7000), 3);
    EXPECT_EQ(attempts_to(LOOPBACK, 7001), 2);
    EXPECT_EQ(attempts_to(LOOPBACK, 7002), 4);
    EXPECT_CONTAINS(scenario_stderr(), "RETRY_RULES, rule 1: deadline: '5' needs a unit");
    EXPECT_CONTAINS(scenario_stderr(), "RETRY_RULES, rule 2: 'too' is not a key");
    EXPECT_EQ(count_occurrences(scenario_stderr(), ": RETRY_RULES"), 2);
}

/* A path that starts with @ is abstract. */
static int at_path(int (*call)(int, const struct sockaddr *, socklen_t), int fd, const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t skipped = path[0] == '@';
    memcpy(address.sun_path + skipped, path + skipped, strlen(path + skipped));
    return call(fd, (struct sockaddr *)&address, sizeof address.sun_family + strlen(path));
}

/* With _GNU_SOURCE, glibc declares these two with a union in place of the pointer. */
static int plain_connect(int fd, const struct sockaddr *address, socklen_t size)
{
    return connect(fd, address, size);
}

static int plain_bind(int fd, const struct sockaddr *address, socklen_t size)
{
    return bind(fd, address, size);
}

static int connect_to_path(const char *path, int type)
{
    return at_path(plain_connect, MUST(socket(AF_UNIX, type, 0)), path);
}

SCENARIO(unix_path_is_retried_only_where_a_rule_names_it,
         RULES("to=* attempts=9; program=* attempts=9; to=unix:/run/test/db*,unix:@db attempts=3"))
{
    EXPECT_ERRNO(connect_to_path("/run/test/agent", SOCK_STREAM), ENOENT);
    EXPECT_ERRNO(connect_to_path("/run/test/db.log", SOCK_DGRAM), ENOENT);
    EXPECT_ERRNO(connect_to_path("/run/test/db.sock", SOCK_STREAM), ENOENT);
    EXPECT_ERRNO(connect_to_path("@db", SOCK_STREAM), ECONNREFUSED);
}

AFTERWARDS(unix_path_is_retried_only_where_a_rule_names_it)
{
    EXPECT_ROW("connect", "unix:/run/test/db.sock", "attempts=3 failed=1 last_error=ENOENT");
    EXPECT_ROW("connect", "unix:@db", "attempts=3 failed=1 last_error=ECONNREFUSED");
    EXPECT_EQ(report_sum(NULL, NULL, "attempts") - report_sum(NULL, NULL, "calls"), 4);
}

SCENARIO(unix_connect_is_struck_only_where_a_rule_names_it,
         "RETRY_ATTEMPTS=3 RETRY_CHAOS='to=unix:/run/test/db fail=EACCES; fail=EIO'")
{
    EXPECT_ERRNO(connect_to_path("/run/test/agent", SOCK_STREAM), ENOENT);
    EXPECT_ERRNO(connect_to_path("/run/test/db", SOCK_STREAM), EACCES);
}

AFTERWARDS(unix_connect_is_struck_only_where_a_rule_names_it)
{
    EXPECT_NO_RETRY();
}

/* The path is missing, then stale, and only then served. */
static void serve_path_late(void *path)
{
    int listener = MUST(socket(AF_UNIX, SOCK_STREAM, 0));
    AWAIT(strstr(scenario_stderr(), "ENOENT"));
    MUST(at_path(plain_bind, listener, path));
    AWAIT(strstr(scenario_stderr(), "ECONNREFUSED"));
    MUST(listen(listener, 1));
    pause();
}

SCENARIO(non_blocking_unix_connect_waits_inside_the_call,
         "RETRY_LOG_LEVEL=info RETRY_RULES=to=unix:/run/test/db")
{
    start_fixture(serve_path_late, "/run/test/db");
    EXPECT_EQ(connect_to_path("/run/test/db", SOCK_STREAM | SOCK_NONBLOCK), 0);
}

AFTERWARDS(non_blocking_unix_connect_waits_inside_the_call)
{
    EXPECT_ROW("connect", "unix:/run/test/db", "calls=1 attempts>2 recovered=1");
}
