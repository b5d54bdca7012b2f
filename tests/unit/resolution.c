/* The defaults, and which source of a setting beats which. */
#include "tests/unit/fixture.h"

#define ALL_BUT_ON (~(1U << KEY_ON))
#define COMMON_DEFAULTS                                                                       \
    " multiplier=2 jitter=equal attempt_timeout=off addresses=last failover=auto ready=auto " \
    "startup=off resolve=off breaker=3 "                                                      \
    "cooldown=1m rate=100"

static const char *default_text(enum call_kind kind)
{
    struct policy policy = retry_for("", kind, "db").policy;
    return policy_text(&policy, ALL_BUT_ON);
}

TEST(each_call_has_its_defaults)
{
    EXPECT_TEXT(default_text(CALL_CONNECT), "attempts=unlimited deadline=10s backoff=exponential "
                                            "delay=10ms max_delay=200ms" COMMON_DEFAULTS);
    EXPECT_TEXT(default_text(CALL_GETADDRINFO),
                "attempts=unlimited deadline=10s backoff=exponential "
                "delay=50ms max_delay=1s" COMMON_DEFAULTS);
    EXPECT_TEXT(default_text(CALL_SEND), "attempts=unlimited deadline=50ms backoff=exponential "
                                         "delay=1ms max_delay=10ms" COMMON_DEFAULTS);
}

static void expect_errors(struct policy policy, const char *list)
{
    struct policy wanted;
    EXPECT(error_edit_parse(span_of(list), &wanted.on));
    wanted.on.removed = policy.on.removed;
    EXPECT_TEXT(policy_text(&policy, 1U << KEY_ON), policy_text(&wanted, 1U << KEY_ON));
}

static struct policy send_policy(const char *variables, struct query query)
{
    struct destination destination = destination_from(CALL_SEND, "db@10.0.0.1:5432");
    query.destination = &destination;
    return policy_for(variables, query);
}

#define CONNECT_ERRORS                                                                  \
    "ECONNREFUSED,ETIMEDOUT,EHOSTUNREACH,EHOSTDOWN,ENETUNREACH,ENETDOWN,EADDRNOTAVAIL," \
    "ENOBUFS,ENOMEM,EAGAIN"

TEST(each_call_has_its_default_errors)
{
    expect_errors(connect_policy(""), CONNECT_ERRORS);
    expect_errors(retry_for("", CALL_CONNECT, "unix:/run/db").policy, CONNECT_ERRORS ",ENOENT");
    expect_errors(retry_for("", CALL_GETADDRINFO, "db").policy,
                  "EAI_AGAIN,EAI_MEMORY,EMFILE,ENFILE,ENOBUFS,ENOMEM,EAGAIN");
    expect_errors(send_policy("", (struct query){0}), "ENOBUFS,ENOMEM");
    expect_errors(send_policy("", (struct query){.is_udp = true}),
                  "ENOBUFS,ENOMEM,ENETUNREACH,EHOSTUNREACH,ENETDOWN");
}

TEST(later_sources_beat_earlier_ones)
{
    static const char *const sources[] = {
        "RETRY_RATE=1",
        "RETRY_CONNECT_RATE=2",
        "RETRY_RULES=rate=3",
        "FILE=retry rate=4",
    };
    for (unsigned chosen = 1; chosen < 1U << COUNT_OF(sources); chosen++) {
        const char *variables = "";
        int last = 0;
        for (int i = 0; i < COUNT_OF(sources); i++)
            if (chosen >> i & 1) {
                variables = text("%s\n%s", sources[i], variables);
                last = i + 1;
            }
        in_case(variables);
        EXPECT_EQ(connect_policy(variables).rate, last);
    }
}

TEST(variable_of_one_call_leaves_the_others_alone)
{
    EXPECT_EQ(connect_policy("RETRY_SEND_RATE=1\nRETRY_GETADDRINFO_RATE=2").rate, 100);
}

TEST(matching_rules_apply_in_order_key_by_key)
{
    struct policy policy =
        connect_policy("RETRY_RULES=to=db:5432 rate=1 breaker=7; to=10.0.0.0/8 rate=2; "
                       "to=cache rate=3; program=nmap rate=4; call=send rate=5\n"
                       "FILE=chaos to=db fail=EIO first=9");
    EXPECT_EQ(policy.rate, 2);
    EXPECT_EQ(policy.breaker, 7);
    EXPECT_EQ(policy.attempts, UNLIMITED);
}

TEST(edits_of_the_errors_build_on_each_other)
{
    expect_errors(connect_policy("RETRY_ON=ETIMEDOUT,EIO\nRETRY_CONNECT_ON=+EACCES\n"
                                 "RETRY_RULES=on=-EIO\nFILE=retry on=+EPERM"),
                  "ETIMEDOUT,EACCES,EPERM");
}

TEST(number_of_attempts_lifts_the_default_deadline)
{
    EXPECT_EQ(connect_policy("RETRY_ATTEMPTS=5").deadline_ns, UNLIMITED);
    EXPECT_EQ(connect_policy("RETRY_ATTEMPTS=unlimited").deadline_ns, 10 * SECOND);
    EXPECT_EQ(connect_policy("RETRY_DEADLINE=1s\nRETRY_RULES=attempts=5").deadline_ns, SECOND);
    EXPECT_EQ(connect_policy("RETRY_ATTEMPTS=5\nRETRY_RULES=attempts=unlimited").deadline_ns,
              10 * SECOND);
}

TEST(max_delay_follows_a_given_delay)
{
    EXPECT_EQ(connect_policy("RETRY_DELAY=1s").max_delay_ns, 25 * SECOND);
    EXPECT_EQ(connect_policy("RETRY_MAX_DELAY=2s\nRETRY_RULES=delay=1s").max_delay_ns, 2 * SECOND);
    EXPECT_EQ(connect_policy("RETRY_DELAY=2000000h").max_delay_ns, UNLIMITED - 1);
}

TEST(only_exponential_waits_are_jittered_by_default)
{
    EXPECT_EQ(connect_policy("RETRY_DELAY=1s").jitter, JITTER_EQUAL);
    EXPECT_EQ(connect_policy("RETRY_DELAY=1s,2s").jitter, JITTER_NONE);
    EXPECT_EQ(connect_policy("RETRY_BACKOFF=fixed").jitter, JITTER_NONE);
    EXPECT_EQ(connect_policy("RETRY_BACKOFF=linear").jitter, JITTER_NONE);
    EXPECT_EQ(connect_policy("RETRY_BACKOFF=random").jitter, JITTER_NONE);
    EXPECT_EQ(connect_policy("RETRY_JITTER=full\nRETRY_BACKOFF=fixed").jitter, JITTER_FULL);
}

static void expect_send_deadlines(const char *variables, int64_t blocking_ns,
                                  int64_t nonblocking_ns)
{
    in_case(variables);
    EXPECT_EQ(send_policy(variables, (struct query){0}).deadline_ns, blocking_ns);
    EXPECT_EQ(send_policy(variables, (struct query){.is_nonblocking = true}).deadline_ns,
              nonblocking_ns);
}

TEST(general_settings_never_make_a_send_wait_long)
{
    static const char *const cases[] = {
        "",
        "RETRY_DEADLINE=1h",
        "RETRY_ATTEMPTS=1000",
        "RETRY_RULES=to=db deadline=2m",
        "RETRY_SEND_ATTEMPTS=unlimited\nRETRY_DEADLINE=1h",
        "RETRY_SEND_ATTEMPTS=1\nRETRY_RULES=to=db attempts=unlimited deadline=2m",
        "RETRY_SEND_ATTEMPTS=1\nRETRY_RULES=to=db attempts=1000",
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        expect_send_deadlines(cases[i], 50 * MILLISECOND, 10 * MILLISECOND);
    expect_send_deadlines("RETRY_DEADLINE=2ms", 2 * MILLISECOND, 2 * MILLISECOND);
}

TEST(settings_for_sends_can_ask_for_more)
{
    expect_send_deadlines("RETRY_SEND_DEADLINE=1s", SECOND, SECOND);
    expect_send_deadlines("RETRY_RULES=call=send deadline=1s", SECOND, SECOND);
    expect_send_deadlines("RETRY_SEND_ATTEMPTS=20", UNLIMITED, UNLIMITED);
    expect_send_deadlines("RETRY_SEND_DEADLINE=1s\nRETRY_RULES=deadline=1h", SECOND, SECOND);
}

TEST(each_value_knows_where_it_came_from)
{
    struct settings settings =
        settings_from("RETRY_DELAY=2ms\nRETRY_DEADLINE=1h\nRETRY_SEND_RATE=5\n"
                      "FILE=retry to=cache breaker=1; retry to=10.0.0.1 breaker=2");
    struct destination destination = destination_from(CALL_SEND, "10.0.0.1:53");
    struct query query = {.destination = &destination, .program = &test_program};
    struct origin origins[POLICY_KEY_COUNT];
    EXPECT_EQ(policy_resolve(&settings, &query, &(struct policy){0}, origins), MATCH_ADDRESS);
    EXPECT_EQ(origins[KEY_BACKOFF].type, ORIGIN_DEFAULT);
    EXPECT_EQ(origins[KEY_DELAY].type, ORIGIN_GENERAL_VARIABLE);
    EXPECT_EQ(origins[KEY_RATE].type, ORIGIN_CALL_VARIABLE);
    EXPECT_EQ(origins[KEY_MAX_DELAY].type, ORIGIN_DERIVED);
    EXPECT_EQ(origins[KEY_DEADLINE].type, ORIGIN_SEND_CAP);
    EXPECT_EQ(origins[KEY_BREAKER].type, ORIGIN_RULE);
    EXPECT(origins[KEY_BREAKER].rule == &settings.rules[RULES_FILE].each[1]);
}
