/*
 * Reads one input as rules, as a variable and as a value of every key. Beyond not crashing, each
 * message must be printable, each value must survive print and parse, and each policy that comes
 * out must keep to its own limits.
 */
#undef NDEBUG

#include "policy/config/in_force.h"
#include "policy/config/rule_parser.h"
#include "policy/retry.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    STEPS = 8,
    VALUE_TEXT_SIZE = 4096
};

union record {
    struct policy policy;
    struct fault_spec fault;
    struct options options;
};

static const struct program program = {"python3", "python3.11"};

static void require_printable(void *context, const char *line)
{
    (void)context;
    assert(*line);
    for (; *line; line++)
        assert(*line >= ' ' && *line <= '~');
}

static void follow_policy(const struct settings *settings, const struct destination *destination)
{
    struct retry retry = {.destination = *destination, .started_ns = SECOND};
    struct query query = {.destination = destination, .program = &program};
    struct random random = {0};
    retry.match = policy_resolve(settings, &query, &retry.policy, NULL);
    int64_t now_ns = retry.started_ns;
    while (retry.attempts < STEPS &&
           retry_step(&retry, ENOMEM, now_ns, &random, NULL) == VERDICT_RETRY) {
        assert(retry.attempts < retry.policy.attempts);
        assert(retry.due_ns >= now_ns && retry.due_ns <= retry_deadline_ns(&retry));
        now_ns = retry.due_ns;
    }
}

static void draw_faults(const struct rules *rules, const struct destination *destination)
{
    struct fault fault = {0};
    for (size_t i = 0; i < rules->count; i++) {
        const struct rule *rule = &rules->each[i];
        if (rule->is_fault && rule_match(rule, destination, &program) != MATCH_NONE &&
            fault_window_is_open(&rule->fault, MINUTE))
            fault_draw(&rule->fault, destination->kind, rule->text_hash, 2, &fault);
    }
    assert(fault.latency_ns >= 0);
}

static void use_settings(const struct settings *settings)
{
    for (enum call_kind kind = 0; kind < CALL_KIND_COUNT; kind++) {
        struct destination destination = {.kind = kind, .name = "db"};
        if (kind != CALL_GETADDRINFO) {
            destination.has_address = true;
            destination.address = address_loopback(kind == CALL_CONNECT);
            destination.port = 5432;
        }
        if (kind < RETRIED_KIND_COUNT)
            follow_policy(settings, &destination);
        draw_faults(&settings->rules[RULES_FILE], &destination);
    }
}

static const struct search_list *search_list(void)
{
    static const struct search_list list = {5, "ns.test test"};
    return &list;
}

/* The memory is exactly what the parser asked for, so that ASan sees any overrun. */
static void read_as_rules(struct span input, enum rule_syntax syntax)
{
    struct settings settings = {0};
    void *memory = malloc(rules_memory_needed(input));
    assert(memory);
    rules_parse(&(struct rule_input){"input", syntax, input, search_list}, memory,
                &settings.rules[RULES_FILE], (struct line_sink){require_printable, NULL});
    use_settings(&settings);
    free(memory);
}

static void read_as_variable(struct span input)
{
    struct settings settings = {0};
    struct remarks remarks;
    for (enum remark kind = 0; kind < REMARK_KIND_COUNT; kind++)
        remarks.of[kind] = (struct line_sink){require_printable, NULL};
    char *assignment = strndup(input.start, input.length);
    assert(assignment);
    environment_read(&settings.environment, (char *[]){assignment, NULL}, &remarks);
    use_settings(&settings);
    free(assignment);
}

static void read_as_value(struct span input, const struct key *key)
{
    union record first = {0};
    union record second = {0};
    char buffer[VALUE_TEXT_SIZE];
    struct text printed = text_in(buffer, sizeof buffer);
    /* Paths are printed with escapes, and an edit as any edit with the same effect. */
    bool prints_exactly = key->type < VALUE_PATH && key->type != VALUE_ERRORS;
    if (!value_parse(key, input, &first))
        return;
    value_format(&printed, key, &first);
    assert(key->type >= VALUE_PATH || value_parse(key, span_of(buffer), &second));
    assert(!prints_exactly ||
           memcmp((char *)&first + key->offset, (char *)&second + key->offset, key->size) == 0);
}

static void read_as_values(struct span input, const struct key *table, size_t count)
{
    for (size_t i = 0; i < count; i++)
        read_as_value(input, &table[i]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span input = {(const char *)data, size};
    for (enum rule_syntax syntax = SYNTAX_RETRY; syntax <= SYNTAX_FILE; syntax++)
        read_as_rules(input, syntax);
    read_as_variable(input);
    read_as_values(input, policy_keys, POLICY_KEY_COUNT);
    read_as_values(input, fault_keys, FAULT_KEY_COUNT);
    read_as_values(input, option_keys, OPTION_KEY_COUNT);
    return 0;
}
