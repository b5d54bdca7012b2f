#include "tests/unit/fixture.h"

#define NO_REMARK REMARK_KIND_COUNT

/* The variables must set no policy, and get a remark of this kind alone. */
static const char *complaint_of(const char *variables, enum remark wanted)
{
    struct text *lines = SCRATCH;
    struct text *others = SCRATCH;
    struct remarks remarks;
    in_case(variables);
    for (enum remark kind = 0; kind < REMARK_KIND_COUNT; kind++)
        remarks.of[kind] = lines_into(kind == wanted ? lines : others);
    struct environment environment = environment_from(variables, &remarks);
    EXPECT_TEXT(others->string, "");
    EXPECT_EQ(count_occurrences(lines->string, "\n"), wanted != NO_REMARK);
    EXPECT_EQ(environment.general.given | environment.per_call[CALL_CONNECT].given, 0);
    return text("%s", lines->string);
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

static void expect_variable_sets(enum policy_key key, const char *prefix, const char *call,
                                 const struct policy *from, enum call_kind kind)
{
    struct text *variable = SCRATCH;
    key_format_name(variable, prefix, &policy_keys[key], call);
    text_printf(variable, "=%s", value_text(&policy_keys[key], from));
    in_case(variable->string);
    struct environment read = settings_from(variable->string).environment;
    const struct policy_layer *layer = call ? &read.per_call[kind] : &read.general;
    EXPECT_EQ(layer->given, 1U << key);
    EXPECT_TEXT(policy_text(&layer->values, layer->given), policy_text(from, layer->given));
}

TEST(every_key_has_a_general_variable_and_one_for_each_call)
{
    static const char *const prefixes[] = {"RETRY_", "RETRYSHIM_", "RETRYSHIM_RUN_"};
    struct policy policy = random_policy(&(struct random){.seed = PROPERTY_SEED});
    for (enum policy_key key = 0; key < POLICY_KEY_COUNT; key++) {
        for (int i = 0; i < COUNT_OF(prefixes); i++) {
            expect_variable_sets(key, prefixes[i], NULL, &policy, 0);
            for (enum call_kind kind = 0; kind < RETRIED_KIND_COUNT; kind++)
                expect_variable_sets(key, prefixes[i], call_kind_name(kind), &policy, kind);
        }
    }
}

TEST(case_spaces_quotes_a_comment_and_a_carriage_return_make_no_difference)
{
    static const char *const cases[] = {
        "RETRY_DEADLINE=2S",
        "RETRY_DEADLINE= 2s ",
        "RETRY_DEADLINE=2s\r",
        "RETRY_DEADLINE=\"2s\"\r",
        "RETRY_DEADLINE='2s'",
        "retry_deadline=2s",
        "RETRY_DEADLINE=2s   # it's slow\r",
        "RETRY_DEADLINE=2s#slow",
        "RETRY_DEADLINE='2s' # the 'db'",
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
    complaint_of("RETRY_DEADLINE=", NO_REMARK);
    complaint_of("RETRY_DEADLINE=\"\"\r", NO_REMARK);
    complaint_of("RETRY_TIMEOUT=", NO_REMARK);
    complaint_of("RETRY_DEADLINE", NO_REMARK);
}

TEST(bad_value_is_named_with_what_is_accepted)
{
    EXPECT_TEXT(complaint_of("RETRYSHIM_CONNECT_DEADLINE=5", REMARK_REFUSED),
                "RETRYSHIM_CONNECT_DEADLINE: '5' needs a unit: write 5s or 5ms\n");
    EXPECT_CONTAINS(
        complaint_of("RETRY_STATS=\033[2J\v!", REMARK_DOUBTFUL_VALUE),
        "RETRY_STATS: '\\x1b[2J\\x0b!' is not valid: expected one of auto, always, off");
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
            complaint_of(text("RETRY_%s=1", cases[i][0]), REMARK_DOUBTFUL_NAME),
            text("RETRY_%s is not a setting; did you mean RETRY_%s?", cases[i][0], cases[i][1]));
}

TEST(other_names_are_left_to_the_program)
{
    complaint_of("RETRY_UPLOAD_QUEUE=jobs", REMARK_FOREIGN);
    complaint_of("RETRY_ONE=1", REMARK_FOREIGN);
    complaint_of("RETRY_CONNECT=1", REMARK_FOREIGN);
    complaint_of("RETRY_=1", NO_REMARK);
    complaint_of("RETRYING=1", NO_REMARK);
}

static const char *text_of(struct span span)
{
    return text("%.*s", (int)span.length, span.start);
}

TEST(comment_in_a_path_or_in_rules_needs_more_than_a_hash)
{
    EXPECT_TEXT(text_of(settings_from("RETRY_LOG=/a#1 # b").environment.options.log), "/a#1");
    EXPECT_TEXT(text_of(settings_from("RETRY_LOG='/a #1' # b").environment.options.log), "/a #1");
    EXPECT_TEXT(
        text_of(
            settings_from("RETRY_CHAOS=\"to='unix:/a #' fail=EIO\" # b").environment.options.chaos),
        "to='unix:/a #' fail=EIO");
    complaint_of("RETRY_LOG= # none yet", NO_REMARK);
}

TEST(one_setting_with_our_own_prefix_leaves_the_generic_ones_to_the_program)
{
    struct environment read = environment_from("RETRY_ATTEMPTS=3\nRETRYSHIM_DEADLINE=5s\nRETRY_LOG="
                                               "own\nRETRY_DISABLE=1\nRETRYSHIM_DISABLE=0",
                                               &(struct remarks){0});
    EXPECT_EQ(read.general.given, 1U << KEY_DEADLINE);
    EXPECT_EQ(read.options.log.length, 0);
    EXPECT_EQ(read.options.disable, 1);
    complaint_of("RETRY_DELAY=2\nRETRYSHIM_SEED=1", REMARK_FOREIGN);
    EXPECT_CONTAINS(complaint_of("RETRYSHIM_TIMEOUT=5s", REMARK_REFUSED),
                    "mean RETRYSHIM_DEADLINE?");
}

TEST(only_a_setting_of_the_users_does_that)
{
    static const char *const others[] = {"RETRYSHIM_VERSION=1", "RETRYSHIM_TREE_STATE=/a",
                                         "RETRYSHIM_SUPERVISED=1", "RETRYSHIM_RUN_STATS=off",
                                         "RETRYSHIM_ATTEMPTS="};
    for (int i = 0; i < COUNT_OF(others); i++) {
        in_case(others[i]);
        EXPECT_EQ(environment_from(text("RETRY_ATTEMPTS=3\n%s", others[i]), &(struct remarks){0})
                      .general.given,
                  1U << KEY_ATTEMPTS);
    }
}

#define FLAG_OVER_THREE "RETRYSHIM_RUN_ATTEMPTS=5\nRETRYSHIM_RUN_OVER_RETRY_ATTEMPTS=3\n"

TEST(flag_beats_the_value_that_it_found_and_yields_to_a_new_one)
{
    EXPECT_EQ(connect_policy(FLAG_OVER_THREE "RETRY_ATTEMPTS=3").attempts, 5);
    EXPECT_EQ(connect_policy(FLAG_OVER_THREE "RETRY_ATTEMPTS=4").attempts, 4);
    EXPECT_EQ(connect_policy(FLAG_OVER_THREE "RETRYSHIM_ATTEMPTS=3").attempts, 3);
    EXPECT_EQ(connect_policy(FLAG_OVER_THREE "RETRY_ATTEMPTS=").attempts, UNLIMITED);
    EXPECT_EQ(environment_from(FLAG_OVER_THREE "RETRY_ATTEMPTS=x", &(struct remarks){0})
                  .general.values.attempts,
              5);
}

TEST(rule_that_systemd_cut_at_a_space_is_noticed)
{
    EXPECT_CONTAINS(complaint_of("RETRY_RULES=to=db\ndeadline=2m", REMARK_DOUBTFUL_VALUE),
                    "RETRY_RULES seems cut at a space, since there is a variable 'deadline'");
    complaint_of("to=db\nRETRY_CHAOS=fail=EIO", REMARK_DOUBTFUL_VALUE);
    complaint_of("RETRY_RULES=to=db\nDEADLINE=friday", NO_REMARK);
    complaint_of("RETRY_RULES=to=db rate=1\ndeadline=2m", NO_REMARK);
}
