/* Host lists in a command line or an environment. */
#include "policy/host_list.h"
#include "tests/unit/fixture.h"

#include <string.h>

/* Words are separated by |. Gives the lists as "a:1,b:2 c:0,d:0", with ? for any other name. */
static const char *lists_in(const char *words, bool are_variables)
{
    static const char *const names[] = {"a", "b", "c", "db-1.test"};
    struct host_lists lists = {0};
    in_case(words);
    for (struct span rest = span_of(words), word; span_next(&rest, '|', &word);)
        host_lists_read(&lists, word, are_variables);
    host_lists_finish(&lists);

    struct text *found = SCRATCH;
    for (const struct listed_host *host = lists.hosts; host < lists.hosts + lists.count; host++) {
        const char *name = "?";
        for (int i = 0; i < COUNT_OF(names); i++)
            name = host->hash == hash_span(span_of(names[i])) ? names[i] : name;
        text_add(found, host == lists.hosts ? "" : host->list == host[-1].list ? "," : " ");
        if (host->has_address)
            address_format(found, &host->address);
        else
            text_add(found, name);
        text_printf(found, ":%u", host->port);
    }
    return text("%s", found->string);
}

TEST(lists_are_found_in_arguments)
{
    static const char *const rows[][2] = {
        {"psql|host=a,b dbname=x", "a:0,b:0"},
        {"user=u host = 'A,DB-1.test.' port=5", "a:5,db-1.test:5"},
        {"host=a,a port=1,2", "a:1,a:2"},
        {"hostaddr=10.0.0.1,::1", "10.0.0.1:0,::1:0"},
        {"psql|-p|1,2|-h|a,b", "a:1,b:2"},
        {"psql|-ha,b", "a:0,b:0"},
        {"--host=a,b,c", "a:0,b:0,c:0"},
        {"Host=a,b;Database=x", "a:0,b:0"},
        {"postgres://a,b/db", "a:0,b:0"},
        {"postgres:///db?host=a,b&port=7", "a:7,b:7"},
        {"-Durl=jdbc:postgresql://a:1,[::1]:2/db?loginTimeout=5", "a:1,::1:2"},
        {"mongodb://c:1,c:2@x@a,b:2/?replicaSet=r", "a:0,b:2"},
        {"--no-wait|redis://a,b", "a:0,b:0"},
        {"--bootstrap-server|a:1,b:2|--other=b:3,c:4", "a:1,b:2 b:3,c:4"},
    };
    for (int i = 0; i < COUNT_OF(rows); i++)
        EXPECT_TEXT(lists_in(rows[i][0], false), rows[i][1]);
}

TEST(lists_are_found_in_variables)
{
    EXPECT_TEXT(lists_in("PGPORT=1,2|PGHOST=a,b", true), "a:1,b:2");
    EXPECT_TEXT(lists_in("DSN=host=a,b user=u", true), "a:0,b:0");
    EXPECT_TEXT(lists_in("DATABASE_URL=postgres://u:p@a,b/x|BROKERS=a:1,c:1", true),
                "a:0,b:0 a:1,c:1");
    EXPECT_TEXT(lists_in("JAVA_OPTS=-Dhttp.nonProxyHosts=c:1,b:1 -Dkafka=a:1,b:1", true),
                "a:1,b:1");
}

TEST(what_could_mean_something_else_is_no_list)
{
    static const char *const variables[] = {
        "NO_PROXY=a,b",
        "no_proxy=c,a:1,b:2 a:1,b:2",
        "NO_PROXY=a:1,b:2",
        "ALLOWED_HOSTS=a:1,b:2",
        "WAIT_HOSTS=a:1,b:2",
        "HOST=a,b",
        "VIRTUAL_HOST=a,b",
        "URLS=http://a:1,http://b:2",
        "PORTS=80:80,443:443",
        "PGHOST=/run/a,/run/b",
        "X=a:1,b",
        "RETRY_RULES=to=a:1,b:2 deadline=1m",
    };
    static const char *const arguments[] = {
        "a,b", "--noproxy|a:1,b:2", "--allowed-host=a,b", "host=a", "host=a,1433", "-h|-v|a,b",
    };
    for (int i = 0; i < COUNT_OF(variables); i++)
        EXPECT_TEXT(lists_in(variables[i], true), "");
    for (int i = 0; i < COUNT_OF(arguments); i++)
        EXPECT_TEXT(lists_in(arguments[i], false), "");
}

TEST(any_text_gives_whole_lists_within_bounds)
{
    static const char *const pieces[] = {"host=", "port=", "-h", "://", "a", "::1", "1", ",",   ",",
                                         ":",     "[",     "]",  "@",   " ", "/",   "=", "a:1,"};
    struct random random = {PROPERTY_SEED, 0};
    struct host_lists lists = {0};
    for (int i = 0; i < 10 * PROPERTY_CASES; i++) {
        struct text *word = SCRATCH;
        for (int64_t count = random_between(&random, 0, 12); count > 0; count--)
            text_add(word, pieces[random_between(&random, 0, COUNT_OF(pieces) - 1)]);
        host_lists_read(&lists, span_of(word->string), i % 2);
        host_lists_finish(&lists);
        EXPECT(lists.count <= MAX_LISTED_HOSTS && lists.count >= 2 * (size_t)lists.lists);
    }
    EXPECT(lists.count > 0);
}
