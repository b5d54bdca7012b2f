#include "shim/core/hint.h"

#include "shim/core/log.h"
#include "shim/core/process.h"
#include "shim/core/settings.h"

#include <errno.h>
#include <netdb.h>
#include <string.h>

_Atomic int hint_state;

static struct retry failed;
static unsigned generation;

/* Whether the failure could mean that a server is not there yet. */
static bool may_pass(const struct destination *destination, int error)
{
    static const int unknown_name[] = {EAI_NONAME, EAI_NODATA, EAI_FAIL, 0};
    static const int no_listener[] = {ENOENT, ECONNREFUSED, EAGAIN, 0};
    /* Libraries try these on their own, and do without them. */
    static const char optional[][16] = {"/nscd/",   "/sss/", "/winbind", "/systemd/",
                                        "/dev/log", "agent", "/keyring", "/setrans/"};
    if (destination->kind == CALL_GETADDRINFO)
        return error_is_among(error, unknown_name);
    if (!destination->is_unix)
        return destination->kind == CALL_CONNECT;
    for (size_t i = 0; i < sizeof optional / sizeof *optional; i++)
        if (strstr(destination->name, optional[i]))
            return false;
    return error_is_among(error, no_listener);
}

void hint_note_failure(const struct destination *destination, int error)
{
    if (!may_pass(destination, error) ||
        atomic_exchange(&hint_state, HINT_BEING_WRITTEN) == HINT_BEING_WRITTEN)
        return;
    failed.destination = *destination;
    failed.error = error;
    generation = process.generation;
    hint_state = HINT_HELD;
}

void hint_note_call(const struct retry *retry, bool is_injected)
{
    if (retry->destination.kind == CALL_SEND && !retry->destination.has_address)
        return;
    bool is_left_alone = retry->reason == REASON_NOT_LISTED || retry->reason == REASON_LINK_LOCAL ||
                         retry->reason == REASON_UNNAMED_PATH;
    if (!is_left_alone || is_injected)
        hint_forget();
    else if (!retry->circumstances.is_own_name)
        hint_note_failure(&retry->destination, retry->error);
}

static void log_remedy(void)
{
    static char label[LABEL_SIZE];
    const struct destination *destination = &failed.destination;
    const struct query query = {.destination = destination, .program = process_program()};
    enum match match = policy_resolve(&settings, &query, &failed.policy, NULL);
    bool needs_rule =
        destination_exemption(destination, &failed.circumstances, match) != REASON_NONE;
    bool needs_error = !retry_is_listed(&failed, failed.error);
    if (failed.policy.attempts <= 1 || (!needs_rule && !needs_error) ||
        is_never_retried(destination->kind, &failed.circumstances, failed.error))
        return;
    struct text text = text_in(label, sizeof label);
    destination_format(&text, destination);
    const char *prefix = settings.environment.uses_own_prefix ? OWN_PREFIX : GENERIC_PREFIX;
    const char *error = error_name(failed.error);
    const char *call = call_kind_name(destination->kind);
    if (needs_rule)
        log_process(LOG_LEVEL_WARN, "hint",
                    "%s %s: %s was not retried; %sRULES='to=%s%s%s' would retry it", call, label,
                    error, prefix, label, needs_error ? " on=+" : "", needs_error ? error : "");
    else
        log_process(LOG_LEVEL_WARN, "hint", "%s %s: %s was not retried; %sON=+%s would retry it",
                    call, label, error, prefix, error);
}

void hint_give(int exit_status)
{
    if ((exit_status & 0xff) == 0 || hint_state != HINT_HELD || !log_wants(LOG_LEVEL_WARN) ||
        !lock_enter())
        return;
    int held = HINT_HELD;
    if (atomic_compare_exchange_strong(&hint_state, &held, HINT_BEING_WRITTEN) &&
        generation == process.generation)
        log_remedy();
    lock_leave();
}
