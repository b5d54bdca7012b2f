#include "tests/unit/fixture.h"

#include <stdlib.h>
#include <string.h>

const struct program test_program = {"python3", "python3.11"};

static void append_line(void *lines, const char *line)
{
    text_printf(lines, "%s\n", line);
}

struct line_sink lines_into(struct text *text)
{
    return (struct line_sink){append_line, text};
}

struct address address_from(const char *ip)
{
    struct address address;
    EXPECT(address_parse(span_of(ip), &address));
    return address;
}

static void set_address(struct destination *destination, struct span host_and_port)
{
    struct span host;
    EXPECT(split_host_port(host_and_port, &host, &destination->port));
    span_take_prefix(&host, "[");
    span_take_suffix(&host, "]");
    destination->has_address = address_parse(host, &destination->address);
    if (!destination->has_address)
        destination_set_name(destination, host);
}

struct destination destination_from(enum call_kind kind, const char *description)
{
    struct destination destination = {.kind = kind};
    struct span rest = span_of(description);
    struct span name;
    destination.is_unix = span_take_prefix(&rest, "unix:");
    if (destination.is_unix) {
        EXPECT(span_copy(rest, destination.name, sizeof destination.name));
        return destination;
    }
    if (span_has(rest, '@') && span_next(&rest, '@', &name))
        destination_set_name(&destination, name);
    set_address(&destination, rest);
    return destination;
}

/* Like the strings of text(), the memory stays reachable until the process ends. */
static void *lasting_memory(size_t size)
{
    static void *blocks[4 * PROPERTY_CASES];
    static int used;
    EXPECT(used < COUNT_OF(blocks));
    blocks[used] = malloc(size);
    EXPECT(blocks[used]);
    return blocks[used++];
}

int search_list_readings;

static const struct search_list *pods_search_list(void)
{
    static struct search_list list;
    search_list_readings++;
    search_list_init(&list);
    search_list_take_line(&list, span_of("domain replaced.test"));
    search_list_take_line(&list, span_of("search\tNS.svc.cluster.local.  svc.cluster.local . # x"));
    search_list_take_line(&list, span_of("options edns0 ndots:3"));
    return &list;
}

struct parsed_rules parse_span(enum rule_syntax syntax, const char *source, struct span rule_text)
{
    struct text *complaints = SCRATCH;
    struct parsed_rules parsed;
    parsed.is_sound = rules_parse(&(struct rule_input){source, syntax, rule_text, pods_search_list},
                                  lasting_memory(rules_memory_needed(rule_text)), &parsed.rules,
                                  lines_into(complaints));
    parsed.complaints = text("%s", complaints->string);
    EXPECT_EQ(parsed.is_sound, complaints->length == 0);
    return parsed;
}

struct parsed_rules parse_rules(enum rule_syntax syntax, const char *rule_text)
{
    static const char *const sources[] = {"RETRY_RULES", "RETRY_CHAOS", "rules.conf"};
    return parse_span(syntax, sources[syntax], span_of(rule_text));
}

struct rules sound_rules(enum rule_syntax syntax, const char *rule_text)
{
    struct parsed_rules parsed = parse_rules(syntax, rule_text);
    EXPECT_TEXT(parsed.complaints, "");
    return parsed.rules;
}

static void fail_on_line(void *context, const char *line)
{
    (void)context;
    FAIL("%s", line);
}

struct environment environment_from(const char *variables, const struct remarks *remarks)
{
    char *assignments[32] = {0};
    char *rest = text("%s", variables);
    for (int i = 0; (assignments[i] = strsep(&rest, "\n")); i++)
        EXPECT(i < COUNT_OF(assignments) - 1);
    struct environment environment;
    environment_read(&environment, assignments, remarks);
    return environment;
}

struct settings settings_from(const char *variables)
{
    struct remarks remarks;
    for (enum remark kind = 0; kind < REMARK_KIND_COUNT; kind++)
        remarks.of[kind] = (struct line_sink){fail_on_line, NULL};
    struct settings settings = {.environment = environment_from(variables, &remarks)};
    char *rest = text("%s", variables);
    for (const char *line; (line = strsep(&rest, "\n"));) {
        struct span value = span_of(line);
        if (span_take_prefix(&value, "FILE="))
            settings.rules[RULES_FILE] = sound_rules(SYNTAX_FILE, value.start);
        else if (span_take_prefix(&value, "RETRY_RULES="))
            settings.rules[RULES_VARIABLE] = sound_rules(SYNTAX_RETRY, value.start);
    }
    return settings;
}

struct policy policy_for(const char *variables, struct query query)
{
    struct settings settings = settings_from(variables);
    struct policy policy;
    query.program = &test_program;
    policy_resolve(&settings, &query, &policy, NULL);
    return policy;
}

struct policy connect_policy(const char *variables)
{
    return retry_for(variables, CALL_CONNECT, "db@10.0.0.1:5432").policy;
}

struct retry retry_for(const char *variables, enum call_kind kind, const char *description)
{
    struct settings settings = settings_from(variables);
    struct retry retry = {
        .destination = destination_from(kind, description),
        .circumstances.is_stream = true,
        .started_ns = START_NS,
    };
    struct query query = {.destination = &retry.destination, .program = &test_program};
    retry.match = policy_resolve(&settings, &query, &retry.policy, NULL);
    return retry;
}

int64_t random_magnitude(struct random *random)
{
    return random_between(random, 1, (UNLIMITED - 1) >> random_between(random, 0, 62));
}

static int64_t magnitude_or_unlimited(struct random *random)
{
    return random_between(random, 0, 3) == 0 ? UNLIMITED : random_magnitude(random);
}

struct policy random_policy(struct random *random)
{
    struct policy policy = {0};
    policy.attempts = magnitude_or_unlimited(random);
    policy.deadline_ns = magnitude_or_unlimited(random);
    policy.backoff = random_between(random, BACKOFF_EXPONENTIAL, BACKOFF_RANDOM);
    policy.delay.count = random_between(random, 0, 2) ? 1 : random_between(random, 2, MAX_DELAYS);
    for (int i = 0; i < policy.delay.count; i++)
        policy.delay.each_ns[i] = random_magnitude(random) - 1;
    policy.max_delay_ns = random_magnitude(random) - 1;
    policy.multiplier = larger(random_magnitude(random), MILLIONTHS);
    policy.jitter = random_between(random, JITTER_NONE, JITTER_DECORRELATED);
    EXPECT(error_edit_parse(span_of("+ECONNREFUSED"), &policy.on));
    policy.attempt_timeout_ns = magnitude_or_unlimited(random);
    policy.addresses = random_between(random, ADDRESSES_LAST, ADDRESSES_EACH);
    policy.failover = random_between(random, FAILOVER_AUTO, FAILOVER_OFF);
    policy.ready.mode = random_between(random, READY_AUTO, READY_REDIS);
    policy.startup_ns = magnitude_or_unlimited(random);
    policy.resolve_ns = magnitude_or_unlimited(random);
    policy.breaker = magnitude_or_unlimited(random);
    policy.cooldown_ns = random_magnitude(random);
    policy.rate = magnitude_or_unlimited(random);
    return policy;
}

const char *value_text(const struct key *key, const void *record)
{
    struct text *value = SCRATCH;
    value_format(value, key, record);
    return text("%s", value->string);
}

const char *policy_text(const struct policy *policy, unsigned mask)
{
    struct text *words = SCRATCH;
    for (enum policy_key key = 0; key < POLICY_KEY_COUNT; key++)
        if (mask >> key & 1)
            text_printf(words, "%s%s=%s", words->length ? " " : "", policy_keys[key].name,
                        value_text(&policy_keys[key], policy));
    return text("%s", words->string);
}
