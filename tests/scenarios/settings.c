/* Each variable reaches the calls it names, and a bad one costs a line and nothing more. */
#include "tests/support/scenario.h"

#include <netdb.h>

/* Load can only lengthen a call, so the least time is exact and the most is generous. */
static void expect_refusal_after(int least_ms)
{
    long long start_ms = now_ms();
    EXPECT_ERRNO(dial(LOOPBACK, PORT), ECONNREFUSED);
    EXPECT_BETWEEN(ms_since(start_ms), least_ms, least_ms + 4000);
}

#define SCHEDULE(id, settings, least_ms, claims)     \
    SCENARIO(id, settings)                           \
    {                                                \
        expect_refusal_after(least_ms);              \
    }                                                \
    AFTERWARDS(id)                                   \
    {                                                \
        EXPECT_ROW("connect", DESTINATION, claims);  \
        EXPECT_LACKS(scenario_stderr(), ": RETRY_"); \
    }

#define THREE_WAITS "RETRY_ATTEMPTS=4 RETRY_JITTER=none "

SCHEDULE(one_attempt_turns_retries_off, "RETRY_ATTEMPTS=1", 0, "attempts=1")
SCHEDULE(deadline_ends_the_call, "RETRY_DEADLINE=300ms RETRY_ATTEMPTS=1000", 300, "attempts<12")
SCHEDULE(last_wait_is_cut_to_the_deadline, "RETRY_DEADLINE=400ms RETRY_DELAY=1h", 400, "attempts=2")
SCHEDULE(fixed_back_off,
         THREE_WAITS "RETRY_BACKOFF=fixed RETRY_DELAY=50ms RETRY_MULTIPLIER=100 RETRY_MAX_DELAY=1h",
         150, "attempts=4")
SCHEDULE(linear_back_off, THREE_WAITS "RETRY_BACKOFF=linear RETRY_DELAY=30ms", 180, "attempts=4")
SCHEDULE(random_back_off, THREE_WAITS "RETRY_BACKOFF=random RETRY_DELAY=40ms RETRY_MAX_DELAY=60ms",
         120, "attempts=4")
SCHEDULE(multiplier_stretches_delays, THREE_WAITS "RETRY_DELAY=10ms RETRY_MULTIPLIER=4", 210,
         "attempts=4")
SCHEDULE(max_delay_caps_delays,
         THREE_WAITS "RETRY_DELAY=20ms RETRY_MULTIPLIER=1000 RETRY_MAX_DELAY=50ms", 120,
         "attempts=4")
SCHEDULE(last_listed_delay_repeats, "RETRY_ATTEMPTS=4 RETRY_DELAY=1ms,100ms", 201, "attempts=4")
SCHEDULE(call_variable_beats_general, "RETRY_ATTEMPTS=5 RETRY_CONNECT_ATTEMPTS=2", 0, "attempts=2")
SCHEDULE(other_calls_variables_do_not_apply,
         "RETRY_ATTEMPTS=3 RETRY_SEND_ATTEMPTS=1 RETRY_GETADDRINFO_ATTEMPTS=1", 0, "attempts=3")
SCHEDULE(errno_list_replaces_the_default, "RETRY_ON=ETIMEDOUT", 0, "attempts=1")
SCHEDULE(errno_can_be_taken_off_the_list, "RETRY_ON=any,-ECONNREFUSED", 0, "attempts=1")
SCHEDULE(lookup_errors_leave_errnos_alone, "RETRY_ON=EAI_NONAME RETRY_ATTEMPTS=2", 0, "attempts=2")
SCHEDULE(values_are_read_as_people_type_them,
         "RETRY_ATTEMPTS='\"3\"' RETRY_DELAY='1MS , 0.1s\r' RETRY_BACKOFF=Fixed RETRY_DEADLINE=",
         101, "attempts=3")

SCENARIO(errno_can_be_added_to_the_list, "RETRY_ON=+EACCES RETRY_ATTEMPTS=3")
{
    must_run("ip route add prohibit " FAR_IP);
    EXPECT_ERRNO(dial(FAR_IP, PORT), EACCES);
}

AFTERWARDS(errno_can_be_added_to_the_list)
{
    EXPECT_ROW("connect", NULL, "attempts=3 last_error=EACCES");
}

SCENARIO(lookup_variable_reaches_lookups,
         "RETRY_GETADDRINFO_ATTEMPTS=2 RETRY_GETADDRINFO_ON=+EAI_NONAME RETRY_ATTEMPTS=9")
{
    start_dns((struct dns_plan){.fault = DNS_NXDOMAIN});
    struct addrinfo *answer;
    EXPECT_EQ(getaddrinfo("db.test", NULL, NULL, &answer), EAI_NONAME);
}

AFTERWARDS(lookup_variable_reaches_lookups)
{
    EXPECT_ROW("getaddrinfo", "db.test", "attempts=2");
}

static void recover_twice(void)
{
    listen_after_refusals(2, PORT);
    MUST(dial(LOOPBACK, PORT));
    MUST(dial(LOOPBACK, PORT));
}

static void expect_one_line(const char *part, const char *other_part)
{
    EXPECT_EQ(count_occurrences(scenario_stderr(), "\n"), 1);
    EXPECT(strncmp(scenario_stderr(), "retryshim", strlen("retryshim")) == 0);
    EXPECT_CONTAINS(scenario_stderr(), part);
    EXPECT_CONTAINS(scenario_stderr(), other_part);
}

#define MISTAKE(id, settings, part, other_part) \
    SCENARIO(id, "RETRY_STATS=off " settings)   \
    {                                           \
        recover_twice();                        \
    }                                           \
    AFTERWARDS(id)                              \
    {                                           \
        expect_one_line(part, other_part);      \
    }

MISTAKE(duration_without_a_unit_is_refused, "RETRY_DEADLINE=5", "5s", "5ms")
MISTAKE(unknown_choice_lists_the_choices, "RETRY_BACKOFF=sideways", "sideways", "exponential")
MISTAKE(zero_attempts_are_refused, "RETRY_CONNECT_ATTEMPTS=0", "RETRY_CONNECT_ATTEMPTS",
        "unlimited")
MISTAKE(unknown_error_name_is_refused, "RETRY_ON=ENOSUCH", "RETRY_ON", "ENOSUCH")
MISTAKE(common_guess_gets_the_right_name, "RETRY_MAX_ATTEMPTS=1", "RETRY_MAX_ATTEMPTS",
        "RETRY_ATTEMPTS")
MISTAKE(misspelt_name_gets_the_right_name, "RETRY_DEADLNE=1ms", "RETRY_DEADLNE", "RETRY_DEADLINE")

SCENARIO(programs_own_variables_pass_unremarked, "RETRY_STATS=off RETRY_UPLOAD_QUEUE=jobs")
{
    recover_twice();
}

AFTERWARDS(programs_own_variables_pass_unremarked)
{
    EXPECT_TEXT(scenario_stderr(), "");
}

SCENARIO(bad_setting_waits_for_a_network_call, "RETRY_DEADLINE=5")
{
    EXPECT_EQ(write(STDOUT_FILENO, "x", 1), 1);
    EXPECT_EQ(poll(NULL, 0, 0), 0);
}

AFTERWARDS(bad_setting_waits_for_a_network_call)
{
    EXPECT_TEXT(scenario_stderr(), "");
}

#define HEALTHY_RUN(id, settings, wanted)                              \
    SCENARIO(id, settings)                                             \
    {                                                                  \
        listen_on(LOOPBACK, PORT);                                     \
        MUST(dial_name("localhost", PORT));                            \
    }                                                                  \
    AFTERWARDS(id)                                                     \
    {                                                                  \
        EXPECT_EQ(count_occurrences(scenario_stderr(), "\n"), wanted); \
    }

HEALTHY_RUN(doubtful_variables_wait_for_a_failure,
            "RETRY_DELAY=2 RETRY_MAX_RETRIES=3 RETRY_LOG=true", 0)
HEALTHY_RUN(mistake_under_our_own_prefix_does_not, "RETRYSHIM_DELAY=2", 1)
HEALTHY_RUN(mistake_in_a_rule_does_not, "RETRY_RULES=delay=2", 1)

SCENARIO(own_prefix_leaves_generic_variables_to_the_program,
         "RETRY_CONNECT_ATTEMPTS=1 RETRY_DELAY=2 RETRY_LOG=own RETRYSHIM_ATTEMPTS=3 "
         "RETRYSHIM_REPORT=" REPORT_FILE)
{
    EXPECT_ERRNO(dial(LOOPBACK, PORT), ECONNREFUSED);
}

AFTERWARDS(own_prefix_leaves_generic_variables_to_the_program)
{
    EXPECT_ROW("connect", DESTINATION, "attempts=3");
    EXPECT_LACKS(scenario_stderr(), "RETRY_DELAY");
    EXPECT(!file_exists("own"));
}
