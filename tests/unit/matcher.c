/* Which calls a rule's selectors pick. No test here opens a socket. */
#include "tests/unit/fixture.h"

struct match_case {
    const char *rule;
    const char *destination;
    enum match match;
};

static void expect_matches(enum call_kind kind, const struct match_case *cases, int count)
{
    for (int i = 0; i < count; i++) {
        struct destination destination = destination_from(kind, cases[i].destination);
        in_case(text("%s on %s", cases[i].rule, cases[i].destination));
        EXPECT_EQ(
            rule_match(sound_rules(SYNTAX_RETRY, cases[i].rule).each, &destination, &test_program),
            cases[i].match);
    }
}

TEST(names_and_globs)
{
    static const struct match_case cases[] = {
        {"to=db", "db@10.0.0.1:80", MATCH_NAMED},
        {"to=DB.", "Db.@10.0.0.1:80", MATCH_NAMED},
        {"to=db", "db2@10.0.0.1:80", MATCH_NONE},
        {"to=db", "db.test@10.0.0.1:80", MATCH_NONE},
        {"to=db", "10.0.0.1:80", MATCH_NONE},
        {"to=db:80", "db@10.0.0.1:80", MATCH_NAMED},
        {"to=db:81", "db@10.0.0.1:80", MATCH_NONE},
        {"to=*.svc.cluster.local", "db.prod.svc.cluster.local@10.0.0.1:80", MATCH_NAMED},
        {"to=*.test", "test@10.0.0.1:80", MATCH_NONE},
        {"to=db[12]:80", "db2@10.0.0.1:80", MATCH_NAMED},
        {"to=db?", "db2@10.0.0.1:80", MATCH_NAMED},
        {"to=10.0.0.*", "db@10.0.0.1:80", MATCH_NAMED},
        {"to=10.0.0.*", "10.0.1.1:80", MATCH_NONE},
        {"to=*1", "10.0.0.1:80", MATCH_NONE},
    };
    expect_matches(CALL_CONNECT, cases, COUNT_OF(cases));
}

TEST(addresses_and_blocks)
{
    static const struct match_case cases[] = {
        {"to=10.0.0.1", "db@10.0.0.1:80", MATCH_ADDRESS},
        {"to=10.0.0.1", "[::ffff:10.0.0.1]:80", MATCH_ADDRESS},
        {"to=10.0.0.1:81", "10.0.0.1:80", MATCH_NONE},
        {"to=10.0.0.0/8:80", "10.255.0.1:80", MATCH_NAMED},
        {"to=10.0.0.0/8", "11.0.0.0:80", MATCH_NONE},
        {"to=172.16.0.0/12", "172.31.255.255:80", MATCH_NAMED},
        {"to=172.16.0.0/12", "172.32.0.0:80", MATCH_NONE},
        {"to=10.0.0.9/24", "10.0.0.1:80", MATCH_NAMED},
        {"to=::1", "[::1]:80", MATCH_ADDRESS},
        {"to=[0:0::1]:80", "[::1]:80", MATCH_ADDRESS},
        {"to=[::1]:81", "[::1]:80", MATCH_NONE},
        {"to=FE80::/10", "[febf::1]:80", MATCH_NAMED},
        {"to=fd00::/8:80", "[fd12::1]:80", MATCH_NAMED},
        {"to=[fd00::]/8:80", "[fd12::1]:80", MATCH_NAMED},
        {"to=[fd00::/8]:80", "[fd12::1]:80", MATCH_NAMED},
        {"to=::/0", "10.0.0.1:80", MATCH_NONE},
        {"to=0.0.0.0/0", "[::1]:80", MATCH_NONE},
    };
    expect_matches(CALL_CONNECT, cases, COUNT_OF(cases));
}

TEST(ports_and_lists)
{
    static const struct match_case cases[] = {
        {"rate=1", "10.0.0.1:80", MATCH_BROAD},
        {"to=*", "10.0.0.1:80", MATCH_BROAD},
        {"to=:80", "db@10.0.0.1:80", MATCH_BROAD},
        {"to=*:81", "10.0.0.1:80", MATCH_NONE},
        {"to=cache , db", "db@10.0.0.1:80", MATCH_NAMED},
        {"to=db to=cache", "db@10.0.0.1:80", MATCH_NAMED},
        {"to=:80,10.0.0.1,db", "db@10.0.0.1:80", MATCH_ADDRESS},
    };
    expect_matches(CALL_CONNECT, cases, COUNT_OF(cases));
}

TEST(only_a_path_names_a_unix_socket)
{
    static const struct match_case cases[] = {
        {"to=unix:/run/postgresql/*", "unix:/run/postgresql/.s.PGSQL.5432", MATCH_NAMED},
        {"to=UNIX:/run/Db", "unix:/run/Db", MATCH_NAMED},
        {"to=unix:/run/db", "unix:/run/Db", MATCH_NONE},
        {"to=unix:///run/db", "unix:/run/db", MATCH_NAMED},
        {"to='unix:/run/a b;#'", "unix:/run/a b;#", MATCH_NAMED},
        {"to=unix:@db", "unix:@db", MATCH_NAMED},
        {"to=*", "unix:/run/db", MATCH_NONE},
        {"to=unix:*", "db@10.0.0.1:80", MATCH_NONE},
        {"rate=1", "unix:/run/db", MATCH_BROAD},
    };
    expect_matches(CALL_CONNECT, cases, COUNT_OF(cases));
}

TEST(lookup_matches_by_name_alone)
{
    static const struct match_case cases[] = {
        {"to=db:5432", "db", MATCH_NAMED},
        {"to=*", "db", MATCH_BROAD},
        {"to=:5432", "db", MATCH_NONE},
        {"to=::/0", "db", MATCH_NONE},
    };
    expect_matches(CALL_GETADDRINFO, cases, COUNT_OF(cases));
}

TEST(every_selector_must_match)
{
    static const struct match_case cases[] = {
        {"call=Connect,send", "db", MATCH_BROAD},
        {"call=send to=db", "db", MATCH_NONE},
        {"program=python3", "db", MATCH_BROAD},
        {"program=python3.11", "db", MATCH_BROAD},
        {"program=nmap,py* to=db", "db", MATCH_NAMED},
        {"program=python", "db", MATCH_NONE},
        {"program=Python3", "db", MATCH_NONE},
        {"program=python3 to=cache", "db", MATCH_NONE},
    };
    expect_matches(CALL_CONNECT, cases, COUNT_OF(cases));
}

TEST(block_holds_exactly_the_addresses_that_share_its_prefix)
{
    struct random random = {.seed = PROPERTY_SEED};
    for (int i = 0; i < PROPERTY_CASES; i++) {
        struct address block;
        for (int byte = 0; byte < 16; byte++)
            block.in6.s6_addr[byte] = (uint8_t)random_between(&random, 0, 255);
        int prefix_bits = (int)random_between(&random, 0, 128);
        int flipped = (int)random_between(&random, 0, 127);
        struct address other = block;
        other.in6.s6_addr[flipped / 8] ^= 0x80 >> flipped % 8;
        EXPECT_EQ(address_in_block(&other, &block, prefix_bits), flipped >= prefix_bits);
    }
}

TEST(url_stands_for_its_host_and_port)
{
    static const struct match_case cases[] = {
        {"to=http://DB/health?a=b", "db@10.0.0.1:80", MATCH_NAMED},
        {"to=https://db", "db@10.0.0.1:80", MATCH_NONE},
        {"to=https://db:80/", "db@10.0.0.1:80", MATCH_NAMED},
        {"to=postgresql+psycopg2://app:p@ss@db/app", "db@10.0.0.1:5432", MATCH_NAMED},
        {"to=jdbc:mysql://10.0.0.1/app", "10.0.0.1:3306", MATCH_ADDRESS},
        {"to=redis://[::1]", "[::1]:6379", MATCH_ADDRESS},
        {"to=tcp://db", "db@10.0.0.1:7", MATCH_NAMED},
        {"to=https://*.test", "db.test@10.0.0.1:443", MATCH_NAMED},
    };
    expect_matches(CALL_CONNECT, cases, COUNT_OF(cases));
}

static bool strikes(const char *selectors, const char *description, bool is_accepted)
{
    struct destination destination = destination_from(CALL_RECV, description);
    destination.is_accepted = is_accepted;
    return rule_match(sound_rules(SYNTAX_CHAOS, text("call=recv fail=EIO %s", selectors)).each,
                      &destination, &test_program) != MATCH_NONE;
}

TEST(only_listen_picks_accepted_connections)
{
    EXPECT(strikes("listen=:80", "10.0.0.1:80", true));
    EXPECT(strikes("listen=0.0.0.0:80", "10.0.0.1:80", true));
    EXPECT(strikes("listen=[::]:80", "10.0.0.1:80", true));
    EXPECT(strikes("listen=unix:/run/app", "unix:/run/app", true));
    EXPECT(!strikes("listen=:81", "10.0.0.1:80", true));
    EXPECT(!strikes("listen=10.0.0.2:80", "10.0.0.1:80", true));
    EXPECT(!strikes("listen=:80", "10.0.0.1:80", false));
    EXPECT(!strikes("to=:80", "10.0.0.1:80", true));
    EXPECT(!strikes("", "10.0.0.1:80", true));
    EXPECT(strikes("listen=:81 to=:80", "10.0.0.1:80", false));
}

TEST(short_name_matches_as_the_resolver_would_complete_it)
{
    static const struct match_case cases[] = {
        {"to=*.svc.cluster.local", "n-0.nodes", MATCH_NAMED},
        {"to=db.ns.svc.cluster.local:5432", "db", MATCH_NAMED},
        {"to=db.other.svc.cluster.local", "db.other", MATCH_NAMED},
        {"to=db.other.svc.cluster.local", "db", MATCH_NONE},
        {"to=*.replaced.test", "db", MATCH_NONE},
        {"to=*.svc.cluster.local", "db.", MATCH_NONE},
        {"to=*.svc.cluster.local", "a.b.c.d", MATCH_NONE},
        {"to=*.svc.cluster.local", "api.example.com", MATCH_NONE},
        {"to=*.svc.cluster.local", "localhost", MATCH_NONE},
        {"to=*.svc.*", "db", MATCH_NONE},
    };
    expect_matches(CALL_GETADDRINFO, cases, COUNT_OF(cases));
    static const struct match_case connects[] = {
        {"to=*.svc.cluster.local:80", "db@10.0.0.1:80", MATCH_NAMED},
        {"to=*.svc.cluster.local:81", "db@10.0.0.1:80", MATCH_NONE},
        {"to=*.svc.cluster.local", "10.0.0.1:80", MATCH_NONE},
        {"to=*.svc.cluster.local", "unix:db", MATCH_NONE},
    };
    expect_matches(CALL_CONNECT, connects, COUNT_OF(connects));
}

TEST(search_list_is_read_only_when_it_could_matter)
{
    static const struct match_case cases[] = {
        {"to=cache,10.0.0.0/8,10.1.*,:81", "db", MATCH_NONE},
        {"to=*.test", "db.test", MATCH_NAMED},
        {"to=*.test", "example.org", MATCH_NONE},
    };
    int readings = search_list_readings;
    expect_matches(CALL_GETADDRINFO, cases, COUNT_OF(cases));
    EXPECT_EQ(search_list_readings, readings);
}
