/* Stand-ins that a host list or a rule declares, and those that the program is seen to use. */
#include "tests/support/probes.h"
#include "tests/support/scenario.h"

#include <netdb.h>

#define FIRST "127.0.0.2"
#define SECOND "127.0.0.3"
#define THIRD "127.0.0.4"
#define LONG "RETRY_DEADLINE=1m "

static void name_the_hosts(void)
{
    write_file("/etc/hosts", FIRST " db1\n" SECOND " db2\n" THIRD " db3\n");
}

static void expect_quick_failover(void)
{
    name_the_hosts();
    listen_on(THIRD, PORT);
    EXPECT_ERRNO(dial_name("db1", PORT), ECONNREFUSED);
    EXPECT_ERRNO(dial_name("db2", PORT), ECONNREFUSED);
    MUST(dial_name("db3", PORT));
}

#define DECLARED(id, settings, reason)                                      \
    SCENARIO(id, LONG "RETRY_LOG_LEVEL=info " settings)                     \
    {                                                                       \
        expect_quick_failover();                                            \
    }                                                                       \
    AFTERWARDS(id)                                                          \
    {                                                                       \
        EXPECT_NO_RETRY();                                                  \
        EXPECT_CONTAINS(scenario_stderr(), "not retried: another " reason); \
        EXPECT_LACKS(scenario_stderr(), "secret");                          \
    }

DECLARED(names_of_a_host_list_stand_in, "DSN=pg://u:secret@db1,db2,db3/secret", "host")
DECLARED(addresses_of_a_host_list_stand_in, "PGHOST=" FIRST "," SECOND "," THIRD, "host")
DECLARED(members_of_a_pool_stand_in, "RETRY_RULES='to=db1,db2,db3 failover=pool'", "member")
DECLARED(members_of_an_open_pool_stand_in, "RETRY_RULES='to=db* failover=pool'", "member")

SCENARIO(other_lists_make_no_stand_ins,
         "RETRY_ATTEMPTS=3 NO_PROXY=db1:7000,db2:7000 ALLOWED_HOSTS=db1,db2 CACHES=db1:1,db2:1")
{
    name_the_hosts();
    listen_on(SECOND, PORT);
    EXPECT_EQ(attempts_to_name("db1", PORT), 3);
}

SCENARIO(failover_can_be_turned_off, "RETRY_ATTEMPTS=3 RETRY_FAILOVER=off PGHOST=db1,db2")
{
    name_the_hosts();
    listen_on(SECOND, PORT);
    EXPECT_EQ(attempts_to_name("db1", PORT), 3);
}

SCENARIO(last_name_of_a_list_gets_the_retries, "PGHOST=db1,db2")
{
    name_the_hosts();
    start_server((struct server_plan){.ip = SECOND, .late_ms = 300});
    EXPECT_ERRNO(dial_name("db1", PORT), ECONNREFUSED);
    expect_greeting(MUST(dial_name("db2", PORT)));
}

/* The debug log makes a call of the lookup that succeeds. */
SCENARIO(walk_goes_on_through_a_lookup, "PGHOST=gone,db2 RETRY_LOG_LEVEL=debug")
{
    name_the_hosts();
    start_dns((struct dns_plan){.fault = DNS_NXDOMAIN});
    start_server((struct server_plan){.ip = SECOND, .late_ms = 300});
    EXPECT_EQ(count_addresses("gone"), EAI_NONAME);
    expect_greeting(MUST(dial_name("db2", PORT)));
}

SCENARIO(first_address_of_a_list_waits_while_all_are_down, "PGHOST=" FIRST "," SECOND)
{
    start_server((struct server_plan){.ip = FIRST, .late_ms = 300});
    expect_greeting(MUST(dial(FIRST, PORT)));
}

SCENARIO(only_the_last_lookup_of_a_list_waits, "RETRY_ATTEMPTS=3 RETRY_ON=+EAI_NONAME PGHOST=a,b,c")
{
    start_dns((struct dns_plan){.fault = DNS_NXDOMAIN});
    EXPECT_EQ(count_addresses("a"), EAI_NONAME);
    EXPECT_EQ(count_addresses("b"), EAI_NONAME);
    EXPECT_EQ(count_addresses("c"), EAI_NONAME);
}

AFTERWARDS(only_the_last_lookup_of_a_list_waits)
{
    EXPECT_ROW("getaddrinfo", "a", "attempts=1");
    EXPECT_ROW("getaddrinfo", "b", "attempts=1");
    EXPECT_ROW("getaddrinfo", "c", "attempts=3");
}

/* Two calls wait for `dead` while `live` is in use. Returns the one that then gets its error. */
static int await_trial(const char *dead, const char *live, int *other)
{
    close(MUST(dial(live, PORT)));
    struct pollfd waiting[] = {{begin_connect(dead, PORT), POLLOUT, 0},
                               {begin_connect(dead, PORT), POLLOUT, 0}};
    AWAIT(poll(waiting, 2, 100) > 0);
    int failed = waiting[0].revents == 0;
    EXPECT_EQ(waiting[!failed].revents, 0);
    EXPECT_EQ(socket_error(waiting[failed].fd), ECONNREFUSED);
    *other = waiting[!failed].fd;
    return waiting[failed].fd;
}

static void learn_failover(void)
{
    int other;
    await_trial(FIRST, SECOND, &other);
    close(MUST(dial(SECOND, PORT)));
    EXPECT_EQ(await_outcome(other), ECONNREFUSED);
    close(MUST(dial(SECOND, PORT)));
}

SCENARIO(trial_that_is_followed_teaches_a_stand_in, LONG)
{
    int second = listen_on(SECOND, PORT);
    learn_failover();
    EXPECT_ERRNO(dial(FIRST, PORT), ECONNREFUSED);
    close(MUST(dial(SECOND, PORT)));

    in_case("the other way round");
    close(second);
    int first = listen_on(FIRST, PORT);
    sleep_ms(20);
    EXPECT_ERRNO(dial(SECOND, PORT), ECONNREFUSED);
    close(MUST(dial(FIRST, PORT)));

    in_case("both are down");
    close(first);
    sleep_ms(150);
    int fd = begin_connect(FIRST, PORT);
    EXPECT_EQ(poll_one(fd, POLLOUT, 300), 0);
    listen_on(FIRST, PORT);
    await_connection(fd, PORT);
}

AFTERWARDS(trial_that_is_followed_teaches_a_stand_in)
{
    EXPECT_EQ(count_occurrences(scenario_stderr(), "handed to the program"), 1);
    EXPECT_CONTAINS(scenario_stderr(), "to see whether the program fails over");
    EXPECT_CONTAINS(scenario_stderr(), "not retried: the program was seen to fail over");
}

static void expect_calls_to_pile_up(const char *dead, const char *live)
{
    close(MUST(dial(live, PORT)));
    struct pollfd waiting[] = {{begin_connect(dead, PORT), POLLOUT, 0},
                               {begin_connect(dead, PORT), POLLOUT, 0}};
    EXPECT_EQ(poll(waiting, 2, 400), 0);
    listen_on(dead, PORT);
    await_connection(waiting[0].fd, PORT);
    await_connection(waiting[1].fd, PORT);
}

SCENARIO(trial_that_is_not_followed_is_never_repeated, LONG)
{
    int other;
    int second = listen_on(SECOND, PORT);
    await_trial(FIRST, SECOND, &other);
    sleep_ms(300);
    expect_calls_to_pile_up(FIRST, SECOND);
    await_connection(other, PORT);
    close(second);
    expect_calls_to_pile_up(SECOND, FIRST);
}

SCENARIO(stand_in_that_is_not_used_is_unlearnt, LONG)
{
    int other;
    listen_on(SECOND, PORT);
    await_trial(FIRST, SECOND, &other);
    close(MUST(dial(SECOND, PORT)));
    EXPECT_EQ(await_outcome(other), ECONNREFUSED);
    sleep_ms(300);
    expect_calls_to_pile_up(FIRST, SECOND);
}

SCENARIO(forked_relatives_share_what_they_learn, LONG)
{
    listen_on(SECOND, PORT);
    pid_t child = MUST(fork());
    if (child == 0) {
        learn_failover();
        _exit(0);
    }
    expect_child_succeeds(child);
    long long start_ms = now_ms();
    EXPECT_ERRNO(dial(FIRST, PORT), ECONNREFUSED);
    EXPECT(ms_since(start_ms) < PATIENCE_MS);
}

SCENARIO(state_file_hands_on_what_was_learnt, LONG "RETRY_STATE=state")
{
    leave_out_if(running_under("qemu"), "the host cannot run itself");
    if (!getenv("HAS_LEARNT")) {
        int listener = listen_on(SECOND, PORT);
        learn_failover();
        close(listener);
        setenv("HAS_LEARNT", "1", 1);
        execl(program_invocation_name, program_invocation_name, "run",
              "state_file_hands_on_what_was_learnt", (char *)NULL);
        FAIL("the exec failed");
    }
    listen_on(SECOND, PORT);
    long long start_ms = now_ms();
    EXPECT_ERRNO(dial(FIRST, PORT), ECONNREFUSED);
    EXPECT(ms_since(start_ms) < PATIENCE_MS);
}

static bool waits_before_next_job(void)
{
    bool has_waited = attempts_to(FIRST, PORT) > 2;
    close(MUST(dial(FIRST, OTHER_PORT)));
    return has_waited;
}

SCENARIO(next_job_on_another_port_is_held_against_one_outage_only,
         "RETRY_DEADLINE=500ms RETRY_BREAKER=off")
{
    listen_on(FIRST, OTHER_PORT);
    EXPECT(waits_before_next_job());
    AWAIT(!waits_before_next_job());
    int listener = listen_on(FIRST, PORT);
    MUST(dial(FIRST, PORT));
    close(listener);
    long long start_ms = now_ms();
    EXPECT_ERRNO(dial(FIRST, PORT), ECONNREFUSED);
    EXPECT(ms_since(start_ms) >= 500);
}

SCENARIO(client_of_two_services_on_one_host_gets_no_trial, LONG)
{
    listen_on(FIRST, OTHER_PORT);
    close(MUST(dial(FIRST, OTHER_PORT)));
    struct pollfd waiting[] = {{begin_connect(FIRST, PORT), POLLOUT, 0},
                               {begin_connect(FIRST, PORT), POLLOUT, 0}};
    EXPECT_EQ(poll(waiting, 2, 400), 0);
}
