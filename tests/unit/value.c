#include "tests/unit/fixture.h"

#include <string.h>

union record {
    struct policy policy;
    struct fault_spec fault;
    struct options options;
};

static const struct key *key_named(const char *name)
{
    const struct key *key = key_find(policy_keys, POLICY_KEY_COUNT, span_of(name));
    key = key ? key : key_find(fault_keys, FAULT_KEY_COUNT, span_of(name));
    key = key ? key : key_find(option_keys, OPTION_KEY_COUNT, span_of(name));
    EXPECT(key);
    return key;
}

TEST(values_are_read_and_written_back)
{
    static const char *const cases[][3] = {
        {"attempts", "007", "7"},
        {"attempts", "Unlimited", "unlimited"},
        {"deadline", "90s", "1m30s"},
        {"deadline", "0", "0"},
        {"backoff", "LINEAR", "linear"},
        {"delay", "100ms , 1s,5S", "100ms,1s,5s"},
        {"multiplier", "1.50", "1.5"},
        {"multiplier", "1", "1"},
        {"attempt_timeout", "OFF", "off"},
        {"breaker", "off", "off"},
        {"fail", "econnrefused, Hang", "ECONNREFUSED,hang"},
        {"latency", "10ms .. 1.5s", "10ms..1.5s"},
        {"latency", "20ms", "20ms"},
        {"chance", "30%", "0.3"},
        {"chance", "0.5 %", "0.005"},
        {"chance", ".3", "0.3"},
        {"chance", "100%", "1"},
        {"breaker", "false", "off"},
        {"breaker", "1", "1"},
        {"deadline", "forever", "unlimited"},
        {"jitter", "off", "none"},
        {"jitter", "true", "equal"},
        {"ready", "False", "off"},
        {"on", "+EAI_NONAME - ETIMEDOUT,+EIO", "+EAI_NONAME,+EIO,-ETIMEDOUT"},
        {"log_level", "WARNING", "warn"},
        {"stats", "1", "always"},
        {"stats", "true", "always"},
        {"stats", "0", "off"},
        {"log", "./stdout", "./stdout"},
        {"seed", "0", "0"},
        {"disable", "True", "1"},
        {"disable", "no", "0"},
        {"log", "/var/Log/Retry", "/var/Log/Retry"},
        {"report", "Out.JSONL", "Out.JSONL"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        union record record;
        in_case(cases[i][1]);
        EXPECT(value_parse(key_named(cases[i][0]), span_of(cases[i][1]), &record));
        EXPECT_TEXT(value_text(key_named(cases[i][0]), &record), cases[i][2]);
    }
}

static void expect_refusal(const char *name, const char *value, const char *explanation)
{
    static const char zeros[sizeof(union record)];
    _Alignas(union record) char record[sizeof zeros] = "";
    struct text *message = SCRATCH;
    in_case(text("%s=%s", name, value));
    EXPECT(!value_parse(key_named(name), span_of(value), record));
    EXPECT(memcmp(record, zeros, sizeof zeros) == 0);
    value_explain_refusal(message, key_named(name), span_of(value));
    EXPECT_CONTAINS(message->string, explanation);
}

TEST(bad_value_changes_nothing_and_is_explained)
{
    expect_refusal("attempts", "0",
                   "'0' is not valid: expected a whole number from 1, or unlimited");
    expect_refusal("attempts", "2.5", "whole number");
    expect_refusal("attempts", "1,000", "whole number");
    expect_refusal("attempts", "9223372036854775807", "whole number");
    expect_refusal("deadline", "5", "'5' needs a unit: write 5s or 5ms");
    expect_refusal("backoff", "", "one of exponential, fixed, linear, random");
    expect_refusal("delay", "1s,,2s", "100ms,1s,5s");
    expect_refusal("delay", "1,5s", "100ms,1s,5s");
    expect_refusal("multiplier", "0.99", "a number from 1");
    expect_refusal("resolve", "0", "above 0, such as 250ms or 1.5s, or off");
    expect_refusal("on", "ECONNREFUSED,111", "+EAI_NONAME");
    expect_refusal("fail", "explode", "hang, short, reset");
    expect_refusal("latency", "50ms..10ms", "10ms..50ms");
    expect_refusal("chance", "30", "30% or 0.3");
    expect_refusal("chance", "101%", "30% or 0.3");
    expect_refusal("disable", "2", "1 or 0");
    expect_refusal("log", "true", "'true' is a switch: expected stderr, syslog or a path");
    expect_refusal("log", "STDOUT", "the program's own output");
    expect_refusal("log", "debug", "a value for LOG_LEVEL");
    expect_refusal("state", "1", "put ./ before a file of that name");
    expect_refusal("config", "{\"tries\": 3}", "is JSON");
    expect_refusal("report", "out.json", ".csv or .jsonl");
    expect_refusal("log", text("%04096d", 0), "under 4096 bytes");
}

static int64_t size_of(enum value_type type, const char *typed)
{
    int64_t bytes = -1;
    value_parse(&(struct key){.type = type, .size = sizeof bytes}, span_of(typed), &bytes);
    return bytes;
}

TEST(sizes_are_decimal_or_binary_as_their_unit_says)
{
    EXPECT_EQ(size_of(VALUE_BYTES, "0"), 0);
    EXPECT_EQ(size_of(VALUE_BYTES, "50000"), 50000);
    EXPECT_EQ(size_of(VALUE_BYTES, "500kB"), 500000);
    EXPECT_EQ(size_of(VALUE_BYTES, "1.5 mb"), 1500000);
    EXPECT_EQ(size_of(VALUE_BYTES, "1.25KiB"), 1280);
    EXPECT_EQ(size_of(VALUE_BYTES, "1.5"), -1);
    EXPECT_EQ(size_of(VALUE_BYTES, "99999999999GB"), -1);
    EXPECT_EQ(size_of(VALUE_BANDWIDTH, "8Mbit/s"), 1000000);
    EXPECT_EQ(size_of(VALUE_BANDWIDTH, "0"), -1);
}

static bool takes_list(const char *name, const char *item, int count)
{
    union record record;
    struct text *list = SCRATCH;
    for (int i = 0; i < count; i++)
        text_printf(list, "%s%s", i > 0 ? "," : "", item);
    return value_parse(key_named(name), span_of(list->string), &record);
}

TEST(lists_hold_sixteen_items)
{
    EXPECT(takes_list("delay", "1s", 16) && !takes_list("delay", "1s", 17));
    EXPECT(takes_list("fail", "EIO", 16) && !takes_list("fail", "EIO", 17));
}

static void expect_round_trip(const struct key *table, int count, const void *record)
{
    for (const struct key *key = table; key < table + count; key++) {
        union record copy;
        const char *printed = value_text(key, record);
        in_case(text("%s=%s", key->name, printed));
        EXPECT(value_parse(key, span_of(printed), &copy));
        EXPECT(memcmp((char *)&copy + key->offset, (const char *)record + key->offset, key->size) ==
               0);
    }
}

TEST(every_policy_setting_survives_print_and_parse)
{
    struct random random = {.seed = PROPERTY_SEED};
    for (int i = 0; i < PROPERTY_CASES; i++) {
        struct policy policy = random_policy(&random);
        expect_round_trip(policy_keys, POLICY_KEY_COUNT, &policy);
    }
}

static struct fault_spec random_fault(struct random *random)
{
    struct fault_spec spec = {.failures.count = 2};
    spec.failures.each[0] = (int)random_between(random, FAILURE_HANG, FAILURE_LAST);
    spec.failures.each[1] = (int)random_between(random, ENOTSOCK, EINPROGRESS);
    spec.bandwidth = random_between(random, 1, INT32_MAX);
    spec.after_bytes = random_between(random, 0, INT32_MAX);
    spec.latency.high_ns = random_magnitude(random);
    spec.latency.low_ns = random_between(random, 0, spec.latency.high_ns);
    spec.chance = random_between(random, 0, MILLIONTHS);
    spec.first = random_magnitude(random);
    spec.every = random_magnitude(random);
    spec.after_ns = random_magnitude(random) - 1;
    spec.for_ns = random_magnitude(random);
    spec.period_ns = random_magnitude(random);
    return spec;
}

TEST(every_fault_setting_survives_print_and_parse)
{
    struct random random = {.seed = PROPERTY_SEED};
    for (int i = 0; i < PROPERTY_CASES; i++) {
        struct fault_spec spec = random_fault(&random);
        expect_round_trip(fault_keys, FAULT_KEY_COUNT, &spec);
    }
}
