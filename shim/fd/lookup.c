#include "shim/fd/lookup.h"

#include "shim/core/known_names.h"
#include "shim/core/process.h"
#include "shim/core/runtime.h"
#include "shim/core/serving.h"
#include "shim/core/statistics.h"
#include "shim/fd/blocking.h"
#include "shim/fd/real.h"
#include "shim/os/clock.h"

#include <errno.h>
#include <string.h>

/* How far below a lookup's frame the calls of its NSS modules can be. */
enum {
    NESTED_DEPTH_BYTES = 256 * 1024,
    NESTED_MARGIN_BYTES = 1024
};

struct lookup {
    const struct lookup_method *method;
    void *context;
    struct answer answer;
};

_Thread_local uintptr_t lookup_frame;

bool lookup_frame_is_live(void)
{
    uintptr_t depth = lookup_frame - (uintptr_t)__builtin_frame_address(0);
    if (depth < NESTED_MARGIN_BYTES || depth > NESTED_DEPTH_BYTES)
        lookup_frame = 0;
    return lookup_frame != 0;
}

void lookup_note_jump(void)
{
    lookup_frame = 0;
    serving_end_lookup();
}

static bool is_numeric(const char *name)
{
    return strchr(name, ':') || (ascii_is_digit(name[0]) && !name[strspn(name, "0123456789.")]);
}

bool lookup_is_ours(const char *name)
{
    return name && name[0] && !is_numeric(name) && !lookup_is_under_way();
}

static int ask(struct lookup *lookup)
{
    lookup_frame = (uintptr_t)__builtin_frame_address(0);
    int error = lookup->method->ask(lookup->context);
    lookup_frame = 0;
    lookup->answer.port = 0;
    lookup->answer.count = 0;
    if (error == 0)
        lookup->method->read_answer(lookup->context, &lookup->answer);
    return error;
}

static int attempt(void *lookup, const struct fault *fault)
{
    return fault->failure != 0 ? fault->failure : ask(lookup);
}

static void discard(void *context)
{
    const struct lookup *lookup = context;
    lookup->method->discard(lookup->context);
}

__attribute__((noinline)) static int retry(struct lookup *lookup,
                                           const struct destination *destination, int error,
                                           int entry_errno, int64_t stopwatch)
{
    struct blocking_call blocking = {
        .call.retry = {.destination = *destination, .started_ns = stopwatch_started_ns(stopwatch)},
        .call.thread = (uintptr_t)&known_names_hint,
        .fd = -1,
        .entry_errno = entry_errno,
        .attempt = attempt,
        .discard = discard,
        .context = lookup,
        .answer = &lookup->answer,
    };
    error = blocking_run(&blocking, error);
    serving_end_lookup();
    return error;
}

int lookup_with_retries(const char *name, const struct lookup_method *method, void *context)
{
    int entry_errno = errno;
    struct lookup lookup;
    lookup.method = method;
    lookup.context = context;
    struct destination destination;
    destination_init(&destination, CALL_GETADDRINFO);
    destination_set_name(&destination, span_of(name));
    runtime_do_chores();
    int64_t stopwatch = stopwatch_start();
    bool needs_slow_path = slow_path_may_apply(CALL_GETADDRINFO) && slow_path_applies(&destination);
    int error = needs_slow_path ? ATTEMPT_NOT_MADE : ask(&lookup);
    if (error == 0 && !slow_path_sees_successes())
        call_count_plain_success(&destination, stopwatch);
    else if (error != ATTEMPT_VOID)
        error = retry(&lookup, &destination, error, entry_errno, stopwatch);
    if (error == 0)
        known_names_remember(destination.name, &lookup.answer);
    return error;
}

void lookup_read_addrinfo(const struct addrinfo *list, struct answer *answer)
{
    for (struct address address; list; list = list->ai_next)
        if (address_from_sockaddr(list->ai_addr, list->ai_addrlen, &address, &answer->port))
            answer_add(answer, &address);
}

bool lookup_once(const char *name, struct answer *answer)
{
    struct addrinfo *list;
    lookup_frame = (uintptr_t)__builtin_frame_address(0);
    int result =
        REAL(getaddrinfo)(name, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &list);
    lookup_frame = 0;
    if (result != 0)
        return false;
    answer->count = 0;
    lookup_read_addrinfo(list, answer);
    freeaddrinfo(list);
    return true;
}
