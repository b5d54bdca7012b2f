#include "tests/unit/fixture.h"

#include <glob.h>
#include <string.h>

static void expect_refused(enum rule_syntax syntax, const char *rule, const char *cause)
{
    in_case(rule);
    struct parsed_rules parsed = parse_rules(syntax, rule);
    EXPECT_CONTAINS(parsed.complaints, cause);
    EXPECT_EQ(count_occurrences(parsed.complaints, "\n"), 1);
    EXPECT_EQ(parsed.rules.count, 0);
}

TEST(variable_separates_rules_with_semicolons_or_lines)
{
    struct rules rules = sound_rules(SYNTAX_RETRY, " rate=1 ;; retry RATE = '2'\r\n rate=3; ");
    EXPECT_EQ(rules.count, 3);
    for (int i = 0; i < 3; i++) {
        EXPECT_EQ(rules.each[i].place, i + 1);
        EXPECT_EQ(rules.each[i].layer.values.rate, i + 1);
    }
}

TEST(bad_policy_value_costs_only_its_word)
{
    struct parsed_rules parsed = parse_rules(SYNTAX_RETRY, "rate=1; to=db deadline=5 attempts=3");
    EXPECT_TEXT(parsed.complaints,
                "RETRY_RULES, rule 2: deadline: '5' needs a unit: write 5s or 5ms\n");
    EXPECT_EQ(parsed.rules.count, 2);
    EXPECT_EQ(parsed.rules.each[1].layer.given, 1U << KEY_ATTEMPTS);
}

TEST(any_other_mistake_costs_only_its_rule)
{
    struct parsed_rules parsed = parse_rules(SYNTAX_RETRY, "to=db,a:b rate=1; to=cache rate=2");
    EXPECT_CONTAINS(parsed.complaints, "RETRY_RULES, rule 1: to: 'a:b' is not valid");
    EXPECT_EQ(parsed.rules.count, 1);
    EXPECT_EQ(parsed.rules.each[0].pattern_count, 1);
    EXPECT_TEXT(parsed.rules.each[0].patterns[0].glob, "cache");
}

TEST(mistakes_in_a_rule_are_named)
{
    static const char *const cases[][2] = {
        {"too=db rate=1", "'too' is not a key of a retry rule; those are to, call, program, att"},
        {"timeout=1s", "did you mean deadline?"},
        {"fail=EIO", "'fail' is not a key of a retry rule"},
        {"db rate=1", "expected key=value at 'db rate=1'"},
        {"deadline=1m 30s", "expected key=value at '30s'"},
        {"call=recv", "expected connect, getaddrinfo or send"},
        {"listen=:80 rate=1", "'listen' is not a key of a retry rule"},
        {"call=dns", "expected connect, getaddrinfo or send"},
        {"program=/usr/bin/curl", "without a path"},
        {"program= attempts=1", "program: 'attempts=1' is not valid"},
        {"program=curl, attempts=1", "program: 'attempts=1' is not valid"},
        {"program=a program=b", "program is given twice"},
        {"on=+EIO on=+EACCES", "on is given twice"},
        {"program=\"curl attempts=1", "quotes go around a whole value"},
        {"to=unix:'/run/db'", "quotes go around a whole value"},
        {"call=getaddrinfo to=10.0.0.0/8", "needs a name or a glob"},
        {"to=db\xc2\xa0rate=1", "(with a no-break space)"},
        {"\xe2\x80\x9cto=db rate=1\xe2\x80\x9d", "(with a curly quote)"},
        {"to=redis://me:secret@db:x", "to: 'db:x' is not valid"},
        {"retry", "the rule is empty"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        expect_refused(SYNTAX_RETRY, cases[i][0], cases[i][1]);
}

TEST(pattern_that_could_never_match_is_refused)
{
    static const char *const patterns[] = {
        "",           "5432",      "10.0.0",       "10.0.0.256", "10.0.0.1-9", "10.0.0.0/33",
        "::/129",     "db:",       "db:0",         "db:65536",   "db:http",    "http://",
        "/run/db",    "unix:",     ".example.com", "!db",        "db,",        "fe80::1%eth0",
        "10.0.0.0/x", "d\xc3\xa9",
    };
    for (int i = 0; i < COUNT_OF(patterns); i++)
        expect_refused(SYNTAX_RETRY, text("to=%s", patterns[i]), "is not valid: expected a name");
    expect_refused(SYNTAX_RETRY, text("to=x%0255d", 0), "...' is not valid");
}

TEST(any_mistake_costs_a_fault_rule)
{
    static const char *const cases[][2] = {
        {"fail=EIO chance=30", "RETRY_CHAOS, rule 1: chance: '30' is not valid"},
        {"fail=EIO probability=0.3", "did you mean chance?"},
        {"fail=EIO attempts=3", "not a key of a chaos rule"},
        {"fail=EIO fail=hang", "fail is given twice"},
        {"to=db chance=1", "needs fail=, latency= or bandwidth="},
        {"call=connect bandwidth=1MB", "are for send and recv"},
        {"fail=hang bytes=100", "are for send and recv"},
        {"call=send fail=eof", "does not suit call="},
        {"fail=EIO period=1s", "period= needs a shorter for="},
        {"fail=EIO for=1s period=1s", "period= needs a shorter for="},
        {"call=connect fail=short", "does not suit call="},
        {"call=send fail=EAI_AGAIN", "does not suit call="},
        {"to=:5432 fail=EAI_AGAIN", "needs a name or a glob"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        expect_refused(SYNTAX_CHAOS, cases[i][0], cases[i][1]);
}

TEST(file_names_the_line_whatever_ends_it)
{
    expect_refused(SYNTAX_FILE, "# it's one\r\n\n\rto=db rate=1\n",
                   "rules.conf:4: a rule starts with retry or chaos, not 'to'");
}

static void expect_sample_rules(const struct rules *rules)
{
    EXPECT_EQ(rules->count, 4);
    const struct rule *rule = rules->each;
    EXPECT_TEXT(policy_text(&rule[0].layer.values, rule[0].layer.given),
                "deadline=1m30s on=+EAI_NONAME");
    EXPECT_TEXT(rule[0].patterns[0].glob, "db");
    EXPECT_TEXT(policy_text(&rule[1].layer.values, rule[1].layer.given),
                "attempts=3 delay=100ms,1.5s");
    EXPECT_EQ(rule[1].patterns[1].port, 80);
    EXPECT_TEXT(rule[2].patterns[0].glob, "/run/Db/*");
    EXPECT_TEXT(rule[2].programs, "psql");
    EXPECT_EQ(rule[2].layer.values.multiplier, 1500000);
    EXPECT(rule[3].is_fault);
    EXPECT_EQ(rule[3].fault.failures.count, 2);
    EXPECT_EQ(rule[3].fault.chance, 300000);
}

TEST(file_means_the_same_however_it_was_typed_and_saved)
{
    glob_t files;
    EXPECT_EQ(glob(text("%s/tests/unit/rule_files/*.conf", test_parameter("TEST_SOURCE")), 0, NULL,
                   &files),
              0);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        in_case(files.gl_pathv[i]);
        struct rules rules = sound_rules(SYNTAX_FILE, read_file(files.gl_pathv[i]));
        expect_sample_rules(&rules);
    }
    globfree(&files);
}

TEST(utf_16_is_refused_by_name)
{
    EXPECT_CONTAINS(parse_span(SYNTAX_FILE, "f", (struct span){"\xff\xfer\0", 4}).complaints,
                    "save it as UTF-8");
}

static const char *repeated(const char *line, size_t count)
{
    size_t length = strlen(line);
    char *all = text("%*s", (int)(length * count), "");
    for (size_t i = 0; i < length * count; i++)
        all[i] = line[i % length];
    return all;
}

TEST(ten_thousand_rules_is_the_limit)
{
    EXPECT_EQ(sound_rules(SYNTAX_FILE, repeated("retry to=db rate=1\n", 10000)).count, 10000);
    EXPECT_TEXT(parse_rules(SYNTAX_FILE, repeated("retry rate=1\n", 10001)).complaints,
                "rules.conf:10001: there are more than 10000 rules\n");
}

TEST(four_mebibytes_is_the_limit)
{
    EXPECT(parse_rules(SYNTAX_FILE, repeated("#", 4 << 20)).is_sound);
    EXPECT_TEXT(parse_rules(SYNTAX_FILE, repeated("#", (4 << 20) + 1)).complaints,
                "rules.conf: the rules take more than 4 MiB\n");
}

TEST(some_other_file_does_not_flood_the_log)
{
    const char *complaints = parse_rules(SYNTAX_FILE, repeated("\033[31m\n", 5000)).complaints;
    EXPECT_EQ(count_occurrences(complaints, "not '\\x1b[31m'\n"), 10);
    EXPECT_CONTAINS(complaints, "rules.conf:11: this and any later mistakes are not listed\n");
    EXPECT_EQ(count_occurrences(complaints, "\n"), 11);
}

TEST(long_path_leaves_room_for_the_cause)
{
    const char *path = text("%s/rules.conf", repeated("/deep", 800));
    EXPECT_CONTAINS(parse_span(SYNTAX_FILE, path, span_of("retry delay=5")).complaints,
                    "/rules.conf:1: delay: '5' needs a unit");
}

TEST(any_policy_survives_being_written_as_a_rule)
{
    struct random random = {.seed = PROPERTY_SEED};
    for (int i = 0; i < PROPERTY_CASES / 10; i++) {
        struct policy policy = random_policy(&random);
        unsigned keys = (unsigned)random_between(&random, 1, (1 << POLICY_KEY_COUNT) - 1);
        struct policy_layer read =
            sound_rules(SYNTAX_RETRY, policy_text(&policy, keys)).each[0].layer;
        EXPECT_TEXT(policy_text(&read.values, read.given), policy_text(&policy, keys));
    }
}

TEST(reload_keeps_the_counts_of_unchanged_fault_rules)
{
    struct rules before = sound_rules(SYNTAX_CHAOS, "fail=EIO; fail=EIO; fail=hang");
    struct rules after = sound_rules(SYNTAX_CHAOS, "fail=hang first=9; fail=EIO; fail=EIO");
    for (int i = 0; i < 3; i++)
        before.each[i].matched = i + 1;
    rules_carry_counts(&before, &after);
    for (int i = 0; i < 3; i++)
        EXPECT_EQ(after.each[i].matched, i);
}

/* Each rule as its number of patterns and its keys, with a ? if it may be two. */
static const char *outline(enum rule_syntax syntax, const char *typed)
{
    struct text *lines = SCRATCH;
    in_case(typed);
    struct rules rules = sound_rules(syntax, typed);
    for (const struct rule *rule = rules.each; rule < rules.each + rules.count; rule++)
        text_printf(lines, "%zu %s%s;", rule->pattern_count,
                    rule->is_fault ? "fault" : policy_text(&rule->layer.values, rule->layer.given),
                    rule->may_be_two ? "?" : "");
    return text("%s", lines->string);
}

TEST(lines_that_yaml_folded_come_apart_where_that_is_sure)
{
    static const char *const cases[][2] = {
        {"to=db deadline=2m to=a,b attempts=1 to=c rate=1\n",
         "1 deadline=2m;2 attempts=1;1 rate=1;"},
        {"to=db rate=1 program=nc to=a attempts=1", "1 rate=1;1 attempts=1;"},
        {"rate=1 to=db rate=2", "0 rate=1;1 rate=2;"},
        {"retry to=db rate=1 retry attempts=2", "1 rate=1;0 attempts=2;"},
        {"to=db rate=1 to=cache", "2 rate=1;"},
        {"rate=1 to=db", "1 rate=1;"},
        {"to=retry rate=1", "1 rate=1;"},
        {"to=db rate=1 program=nc attempts=1", "1 attempts=1 rate=1?;"},
        {"rate=1 to=db attempts=1 to=cache", "2 attempts=1 rate=1?;"},
        {"to=db rate=1 rate=2", "1 rate=2?;"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        EXPECT_TEXT(outline(SYNTAX_RETRY, cases[i][0]), cases[i][1]);
    EXPECT_TEXT(outline(SYNTAX_CHAOS, "to=a fail=EIO to=b latency=1s"), "1 fault;1 fault;");
}

TEST(in_a_file_only_a_keyword_starts_another_rule)
{
    EXPECT_TEXT(outline(SYNTAX_FILE, "retry to=a rate=1 chaos fail=EIO"), "1 rate=1;0 fault;");
    EXPECT_TEXT(outline(SYNTAX_FILE, "retry to=a rate=1 to=b attempts=1"), "2 attempts=1 rate=1?;");
}

TEST(spaces_may_separate_errors)
{
    EXPECT_TEXT(outline(SYNTAX_RETRY, "on=+EIO +EAI_NONAME -EPERM rate=1"),
                "0 on=+EAI_NONAME,-EPERM,+EIO rate=1;");
}
