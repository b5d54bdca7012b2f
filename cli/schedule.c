#include "cli/schedule.h"

#include "cli/message.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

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

void print_schedule(const struct destination *destination, const struct policy *policy,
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
