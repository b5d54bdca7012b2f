/* retryshim explain: the policy in force for a destination, and what set each value. */

#include "cli/common/commands.h"
#include "cli/common/flags.h"
#include "cli/common/message.h"
#include "cli/common/policy_view.h"
#include "cli/common/target.h"
#include "cli/common/validation.h"
#include "policy/retry.h"
#include "shim/core/process.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_STEPS = 1000 * 1000,
    MAX_LINES = 20
};

/* Consecutive attempts that follow equal waits. */
struct stretch {
    int64_t first;
    int64_t last;
    int64_t wait_ns;
    int64_t last_starts_ns;
};

static struct words exactly(int64_t duration_ns)
{
    struct words words;
    struct text text = text_in(words.string, sizeof words.string);
    duration_format(&text, duration_ns);
    return words;
}

static void print_stretch(const struct stretch *stretch, bool is_endless)
{
    char attempts[48];
    struct text text = text_in(attempts, sizeof attempts);
    text_printf(&text, "%" PRId64, stretch->first);
    if (is_endless)
        text_add(&text, " on");
    else if (stretch->last > stretch->first)
        text_printf(&text, "-%" PRId64, stretch->last);
    printf("  %-16s %-14s %s\n", attempts, exactly(stretch->wait_ns).string,
           is_endless ? "..." : exactly(stretch->last_starts_ns).string);
}

static void print_total(const struct retry *retry, int64_t waited_ns, bool is_endless)
{
    const struct policy *policy = &retry->policy;
    if (!is_endless)
        printf("  worst case: %" PRId64 " attempt%s and %s of waiting", retry->attempts,
               retry->attempts == 1 ? "" : "s", exactly(waited_ns).string);
    else if (policy->deadline_ns != UNLIMITED)
        printf("  worst case: %s of waiting", exactly(policy->deadline_ns).string);
    else if (policy->attempts != UNLIMITED)
        printf("  worst case: %" PRId64 " attempts and over %s of waiting", policy->attempts,
               exactly(waited_ns).string);
    else
        printf("  worst case: no end, since attempts and deadline are both unlimited");
    if (retry->destination.kind == CALL_CONNECT && policy->attempt_timeout_ns != OFF)
        printf("; an attempt takes up to %s", exactly(policy->attempt_timeout_ns).string);
    puts(policy->jitter == JITTER_NONE || retry->attempts == 1 || is_endless
             ? ""
             : " (with the longest waits that jitter allows)");
}

/*
 * Drives the real step function, with the longest waits that jitter allows. Unless `in_full`,
 * prints only the total.
 */
static void print_schedule(const struct destination *destination, const struct policy *policy,
                           bool in_full)
{
    struct retry retry = {.destination = *destination, .policy = *policy};
    struct stretch stretch = {.first = 1, .last = 1};
    int lines = 0;
    /* Which error it is makes no difference to the waits. */
    error_set_add(&retry.policy.on.added, ENOMEM);
    if (in_full)
        printf("  %-16s %-14s %s\n", "attempt", "after waiting", "starts by");
    while (retry.attempts < MAX_STEPS && stretch.last_starts_ns < UNLIMITED &&
           retry_step(&retry, ENOMEM, stretch.last_starts_ns, NULL, NULL) == VERDICT_RETRY) {
        int64_t wait_ns = retry.due_ns - stretch.last_starts_ns;
        bool is_new = wait_ns != stretch.wait_ns;
        if (in_full && is_new && lines++ < MAX_LINES)
            print_stretch(&stretch, false);
        stretch = (struct stretch){is_new ? retry.attempts + 1 : stretch.first, retry.attempts + 1,
                                   wait_ns, retry.due_ns};
    }
    bool is_endless = retry.reason == REASON_NONE ||
                      (policy->attempts == UNLIMITED && policy->deadline_ns == UNLIMITED);
    if (lines > MAX_LINES)
        puts("  ...");
    if (in_full)
        print_stretch(&stretch, is_endless);
    print_total(&retry, stretch.last_starts_ns, is_endless);
}

#define CALLS "connect|getaddrinfo|send"

static const char *only_call;
static const char *program_name = "";
static struct program program;

static const struct usage usage = {
    .operands = "[FLAG]... DESTINATION",
    .purpose = "Show the policy for db:5432, 10.0.0.1:80, [::1]:80, unix:/path or a URL.",
    .least_operands = 1,
    .most_operands = 1,
    .own = (const struct own_flag[]){{"call", CALLS, "show this call alone, in full", &only_call},
                                     {"program", "NAME", "the program, for rules that name one",
                                      &program_name},
                                     {0}},
    .settings = SETTINGS_TAKEN,
};

static void print_faults(const struct query *query)
{
    struct rule_cursor cursor = {0};
    for (const struct rule *rule; (rule = next_rule(&settings, &cursor));)
        if (rule->is_fault && rule_match(rule, query->destination, query->program) != MATCH_NONE) {
            printf("  %-16s", "fault");
            print_rule_keys(rule);
            printf(", from %s\n", rule_place(&settings.rules[cursor.source], rule).string);
        }
}

/* Why no failure here is retried, or "". */
static const char *exemption_of(const struct destination *destination, enum match match)
{
    if (settings.environment.options.disable)
        return "RETRY_DISABLE is set";
    if (destination->kind != CALL_CONNECT)
        return "";
    if (destination->is_unix && match < MATCH_NAMED)
        return "a unix path needs a rule that names it";
    return reason_text(destination_exemption(destination, &(struct circumstances){0}, match));
}

/* What ends a call before its schedule does. That depends on the program, which is not running. */
static void print_early_ends(const struct destination *destination, const struct policy *policy,
                             enum match match)
{
    if (policy->attempts == 1 || destination->kind == CALL_SEND)
        return;
    bool is_connect = destination->kind == CALL_CONNECT;
    bool has_stand_ins = policy->failover != FAILOVER_OFF && !destination->is_unix;
    puts("  not retried, or ended early:");
    if (has_stand_ins && is_connect && policy->addresses != ADDRESSES_EACH &&
        match != MATCH_ADDRESS)
        puts("    while another address of its name may be up, unless addresses=each");
    if (has_stand_ins && policy->failover == FAILOVER_POOL)
        puts("    while another member of its pool may be up, given failover=pool");
    if (has_stand_ins)
        puts("    while another host of the program's host list may be up, unless failover=off");
    if (has_stand_ins && is_connect)
        puts("    while what the program is seen to fail over to may be up, unless failover=off");
    if (is_connect && match < MATCH_NAMED)
        puts("    at the program's own time-out, unless a rule names the destination");
    if (!is_connect)
        puts("    once the process serves: in its event loop, or while another thread waits");
    puts("    when the breaker has paused retries, or an edit of the rule file turns them off");
}

static void print_heading(const struct destination *destination, bool in_full)
{
    struct words label;
    struct text text = text_in(label.string, sizeof label.string);
    if (destination->has_address && !destination->port)
        address_format(&text, &destination->address);
    else
        destination_format(&text, destination);
    if (!destination->has_address && destination->port)
        text_printf(&text, ":%u", destination->port);
    printf("%s %s%s\n", call_kind_name(destination->kind), label.string,
           in_full ? "" : " (defaults left out)");
}

static void explain_call(struct destination destination, enum call_kind kind, bool in_full)
{
    destination.kind = kind;
    destination.port = kind == CALL_GETADDRINFO ? 0 : destination.port;
    const struct query query = {.destination = &destination, .program = &program};
    struct policy policy;
    struct origin origins[POLICY_KEY_COUNT];
    enum match match = policy_resolve(&settings, &query, &policy, origins);
    print_heading(&destination, in_full);
    print_values(&policy, origins, kind, in_full);
    print_faults(&query);
    const char *exemption = exemption_of(&destination, match);
    if (*exemption)
        printf("  not retried: %s\n", exemption);
    else
        print_schedule(&destination, &policy, in_full);
    if (!*exemption && in_full)
        print_early_ends(&destination, &policy, match);
}

/* A receive has no policy, only faults. */
static void explain_receives(struct destination destination)
{
    destination.kind = CALL_RECV;
    const struct query query = {.destination = &destination, .program = &program};
    struct rule_cursor cursor = {0};
    for (const struct rule *rule; (rule = next_rule(&settings, &cursor));)
        if (rule_match(rule, &destination, &program) != MATCH_NONE) {
            putchar('\n');
            print_heading(&destination, true);
            print_faults(&query);
            return;
        }
}

int command_explain(int argc, char **argv)
{
    const char *given = *flags_parse(&usage, argc, argv);
    struct target target;
    if (!target_parse(given, &target))
        errx(EXIT_USAGE,
             "%s is not a destination such as db:5432, 10.0.0.1:80, [::1]:80 or "
             "unix:/run/db",
             QUOTED(given));
    const struct destination destination = target.destination;
    program_name_from_path(program.invoked, program_name);
    int faults = load_settings(MISSING_CONFIG_IS_A_FAULT);
    explain_call(destination, only_call ? flags_choose("call", CALLS, only_call) : CALL_CONNECT,
                 true);
    for (enum call_kind kind = CALL_GETADDRINFO; !only_call && kind < RETRIED_KIND_COUNT; kind++)
        if (kind != CALL_GETADDRINFO || (destination.name[0] && !destination.is_unix)) {
            putchar('\n');
            explain_call(destination, kind, false);
        }
    if (!only_call)
        explain_receives(destination);
    return faults > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
