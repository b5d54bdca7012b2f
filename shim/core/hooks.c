#include "shim/core/hooks.h"

#include "policy/config/rule_parser.h"
#include "shim/core/settings.h"

#include <dlfcn.h>
#include <limits.h>
#include <netdb.h>
#include <string.h>

_Static_assert((int)RETRYSHIM_SEND == (int)CALL_SEND && (int)RETRYSHIM_GIVE_UP == VERDICT_GIVE_UP,
               "the public enums mirror the policy's");

enum {
    MAX_HOOKS = 16
};

typedef enum retryshim_verdict judge_function(const struct retryshim_event *,
                                              enum retryshim_verdict);
typedef void done_function(const struct retryshim_event *, enum retryshim_outcome);

struct hook {
    judge_function *on_success;
    judge_function *on_failure;
    done_function *on_done;
};

static struct hook hooks[MAX_HOOKS];
static size_t hook_count;

/* Returns why it failed, or NULL. */
static const char *load(struct span path_text)
{
    static char path[PATH_MAX];
    if (hook_count == MAX_HOOKS)
        return "there are more than 16 hooks";
    span_copy(path_text, path, sizeof path);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return dlerror();
    struct hook hook = {
        (judge_function *)dlsym(library, "retryshim_on_success"),
        (judge_function *)dlsym(library, "retryshim_on_failure"),
        (done_function *)dlsym(library, "retryshim_on_done"),
    };
    if (!hook.on_success && !hook.on_failure && !hook.on_done)
        return "it exports no retryshim_on_success, retryshim_on_failure or retryshim_on_done";
    hooks[hook_count++] = hook;
    return NULL;
}

static void complain(struct line_sink complaints, struct span path, const char *problem)
{
    char buffer[COMPLAINT_SIZE];
    struct text text = text_in(buffer, sizeof buffer);
    text_printf(&text, "%s: cannot use ", settings_variable("hooks"));
    text_add_excerpt(&text, path);
    text_add(&text, ": ");
    text_add_printable(&text, span_of(problem));
    complaints.put(complaints.context, buffer);
}

void hooks_load(struct span paths, struct line_sink complaints)
{
    if (paths.length == 0)
        return;
    for (struct span path; span_next(&paths, ':', &path);) {
        const char *problem = path.length > 0 ? load(path) : NULL;
        if (problem)
            complain(complaints, path, problem);
    }
    /* The host must not find our error when it asks for its own. */
    dlerror();
}

bool hooks_are_loaded(void)
{
    return hook_count > 0;
}

static struct retryshim_event event_for(const struct hook_attempt *attempt,
                                        const struct retry *retry)
{
    static char label[LABEL_SIZE];
    static struct sockaddr_storage addresses[MAX_ANSWER_ADDRESSES];
    struct text destination = text_in(label, sizeof label);
    destination_format(&destination, &retry->destination);
    size_t count = attempt->answer ? attempt->answer->count : 0;
    for (size_t i = 0; i < count; i++) {
        union inet_sockaddr sockaddr =
            address_as_sockaddr(&attempt->answer->addresses[i], attempt->answer->port);
        memcpy(&addresses[i], &sockaddr, sizeof sockaddr);
    }
    return (struct retryshim_event){
        .call = (enum retryshim_call)retry->destination.kind,
        .destination = label,
        .attempt = larger(retry->attempts, 1),
        .elapsed_ns = attempt->now_ns - retry->started_ns,
        .error = retry->error,
        .error_name = error_name(retry->error),
        .injected = attempt->injected,
        .addresses = count > 0 ? addresses : NULL,
        .address_count = count,
    };
}

enum verdict hooks_review(void *attempt, struct retry *retry, enum verdict verdict)
{
    for (size_t i = 0; i < hook_count; i++) {
        judge_function *judge = retry->error ? hooks[i].on_failure : hooks[i].on_success;
        if (!judge)
            continue;
        struct retryshim_event event = event_for(attempt, retry);
        unsigned answer = judge(&event, (enum retryshim_verdict)verdict);
        if (answer > VERDICT_GIVE_UP || (!retry->error && event.call != RETRYSHIM_GETADDRINFO))
            continue;
        if (!retry->error && answer != VERDICT_ACCEPT)
            retry->error = EAI_AGAIN;
        verdict = retry->error && answer == VERDICT_ACCEPT ? VERDICT_GIVE_UP : (enum verdict)answer;
    }
    return verdict;
}

void hooks_announce_end(const struct hook_attempt *attempt, const struct retry *retry,
                        enum retryshim_outcome outcome)
{
    for (size_t i = 0; i < hook_count; i++)
        if (hooks[i].on_done) {
            struct retryshim_event event = event_for(attempt, retry);
            hooks[i].on_done(&event, outcome);
        }
}
