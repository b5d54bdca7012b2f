#include "shim/pending_events.h"

#include "shim/first_attempt.h"
#include "shim/pending.h"
#include "shim/relookup.h"
#include "shim/runtime/clock.h"
#include "shim/runtime/lock.h"

/* About a millisecond of work each, after which the program's own events get their turn. */
enum {
    VISITS_IN_A_TURN = 32,
    POSTPONEMENTS_IN_A_TURN = 4096
};

static void run_due_timers(const sigset_t *program_mask)
{
    int64_t now_ns = clock_now_ns();
    int visits = 0;
    bool has_looked_up = false;
    for (int i = 0; i < POSTPONEMENTS_IN_A_TURN && visits < VISITS_IN_A_TURN; i++) {
        struct pending *pending = (struct pending *)timers_first_due(now_ns);
        if (!pending)
            return;
        if (dial_postpone(&pending->dial, now_ns))
            timer_set(&pending->timer, pending->dial.wake_ns);
        else if (!has_looked_up && relookup_if_due(&pending->dial, now_ns, program_mask))
            has_looked_up = true;
        else if (pending_visit(pending->first_alias, (struct visit){.is_uninvited = true})) {
            pending_advance(pending);
            pending->was_stirred |= pending->dial.was_disturbed;
            pending_leave(pending);
            visits++;
        }
    }
}

int64_t pending_run_timers(const sigset_t *program_mask)
{
    int64_t next_ns = timers_next_ns;
    if (next_ns == UNLIMITED || next_ns > clock_now_ns())
        return next_ns;
    if (!lock_enter())
        return UNLIMITED;
    run_due_timers(program_mask);
    lock_leave();
    return timers_next_ns;
}

void pending_note_awaited(int fd)
{
    struct descriptor *descriptor = descriptor_find(fd);
    if (descriptor_watch(descriptor) == WATCH_PENDING && !descriptor->is_awaited)
        descriptor->is_awaited = true;
}

static void react(int fd)
{
    struct pending *pending = pending_visit(fd, (struct visit){.is_uninvited = true});
    if (!pending)
        return;
    /* A handler has jumped out of connect, or another thread looks: it can no longer stay idle. */
    dial_release(&pending->dial, clock_now_ns());
    pending_advance(pending);
    descriptor_find(fd)->is_awaited = true;
    pending->is_unheard = false;
    pending_leave(pending);
}

bool pending_hides_event(int fd, enum event_meaning meaning, uint32_t disturbances_before_wait)
{
    struct descriptor *descriptor = descriptor_find(fd);
    if (!descriptor)
        return false;
    if (meaning == EVENT_PROVES_CONNECTION && descriptor_watch(descriptor) == WATCH_FIRST_ATTEMPT)
        first_attempt_succeeded(descriptor);
    if (descriptor_is_watched(descriptor) && lock_enter()) {
        react(fd);
        lock_leave();
    }
    return descriptor_was_disturbed_since(descriptor, disturbances_before_wait);
}
