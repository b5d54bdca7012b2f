#include "tests/unit/fixture.h"

static const char *complaint_of(const char *assignment, enum variable_status wanted)
{
    struct environment environment;
    struct text *complaint = SCRATCH;
    in_case(assignment);
    environment_init(&environment);
    EXPECT_EQ(environment_take(&environment, assignment, complaint), wanted);
    EXPECT_EQ(environment.general.given | environment.per_call[CALL_CONNECT].given, 0);
    return text("%s", complaint->string);
}

TEST(options_have_their_defaults)
{
    struct options options = settings_from("").environment.options;
    EXPECT_EQ(options.log_level, LOG_LEVEL_WARN);
    EXPECT_EQ(options.log_format, LOG_FORMAT_TEXT);
    EXPECT_EQ(options.stats, STATS_AUTO);
    EXPECT_EQ(options.seed, UNLIMITED);
    EXPECT_EQ(options.disable, 0);
    EXPECT_EQ(options.log.length + options.report.length + options.state.length, 0);
}

static void expect_variable_sets(enum policy_key key, const char *call, const struct policy *from,
                                 enum call_kind kind)
{
    struct text *variable = SCRATCH;
    key_format_variable(variable, &policy_keys[key], call);
    text_printf(variable, "=%s", value_text(&policy_keys[key], from));
    in_case(variable->string);
    struct environment read = settings_from(variable->string).environment;
    const struct policy_layer *layer = call ? &read.per_call[kind] : &read.general;
    EXPECT_EQ(layer->given, 1U << key);
    EXPECT_TEXT(policy_text(&layer->values, layer->given), policy_text(from, layer->given));
}

TEST(every_key_has_a_general_variable_and_one_for_each_call)
{
    struct policy policy = random_policy(&(struct random){.seed = PROPERTY_SEED});
    for (enum policy_key key = 0; key < POLICY_KEY_COUNT; key++) {
        expect_variable_sets(key, NULL, &policy, 0);
        for (enum call_kind kind = 0; kind < RETRIED_KIND_COUNT; kind++)
            expect_variable_sets(key, call_kind_name(kind), &policy, kind);
    }
}

TEST(case_spaces_quotes_and_a_carriage_return_make_no_difference)
{
    static const char *const cases[] = {
        "RETRY_DEADLINE=2S",       "RETRY_DEADLINE= 2s ", "RETRY_DEADLINE=2s\r",
        "RETRY_DEADLINE=\"2s\"\r", "RETRY_DEADLINE='2s'", "retry_deadline=2s",
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        in_case(cases[i]);
        EXPECT_EQ(connect_policy(cases[i]).deadline_ns, 2 * SECOND);
    }
}

TEST(path_keeps_its_case_and_loses_its_quotes)
{
    struct span log = settings_from("RETRY_LOG=\"/Var/My Log\"\r").environment.options.log;
    EXPECT_TEXT(text("%.*s", (int)log.length, log.start), "/Var/My Log");
}

TEST(empty_variable_is_unset)
{
    complaint_of("RETRY_DEADLINE=", VARIABLE_TAKEN);
    complaint_of("RETRY_DEADLINE=\"\"\r", VARIABLE_TAKEN);
    complaint_of("RETRY_TIMEOUT=", VARIABLE_TAKEN);
    complaint_of("RETRY_DEADLINE", VARIABLE_TAKEN);
}

TEST(bad_value_is_named_with_what_is_accepted)
{
    EXPECT_TEXT(complaint_of("RETRY_CONNECT_DEADLINE=5", VARIABLE_REFUSED),
                "RETRY_CONNECT_DEADLINE: '5' needs a unit: write 5s or 5ms");
    EXPECT_TEXT(complaint_of("RETRY_STATS=\033[2J\n!", VARIABLE_REFUSED),
                "RETRY_STATS: '\\x1b[2J\\x0a!' is not valid: expected one of auto, always, off");
}

TEST(wrong_name_gets_the_right_one)
{
    static const char *const cases[][2] = {
        {"MAX_ATTEMPTS", "ATTEMPTS"},
        {"TIMEOUT", "DEADLINE"},
        {"DELAY_MS", "DELAY"},
        {"DNS_DEADLINE", "GETADDRINFO_DEADLINE"},
        {"DNS_TIMEOUT_SECONDS", "GETADDRINFO_DEADLINE"},
        {"LOG_FILE", "LOG"},
        {"CONNECT_LOG", "LOG"},
        {"CONECT_DELAY", "CONNECT_DELAY"},
        {"ATEMPTS", "ATTEMPTS"},
        {"DEADLINES", "DEADLINE"},
        {"DAEDLINE", "DEADLINE"},
        {"JITTOR", "JITTER"},
        {"RULE", "RULES"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        EXPECT_CONTAINS(
            complaint_of(text("RETRY_%s=1", cases[i][0]), VARIABLE_REFUSED),
            text("RETRY_%s is not a setting; did you mean RETRY_%s?", cases[i][0], cases[i][1]));
}

TEST(other_names_are_left_to_the_program)
{
    complaint_of("RETRY_UPLOAD_QUEUE=jobs", VARIABLE_FOREIGN);
    complaint_of("RETRY_ONE=1", VARIABLE_FOREIGN);
    complaint_of("RETRY_CONNECT=1", VARIABLE_FOREIGN);
    complaint_of("RETRY_=1", VARIABLE_FOREIGN);
    complaint_of("RETRYING=1", VARIABLE_TAKEN);
}
