#include "shim/core/hand_overs.h"

#include "shim/core/habits.h"
#include "shim/core/recent_dials.h"
#include "shim/core/serving.h"
#include "shim/core/statistics.h"
#include "shim/os/clock.h"

/* How long a thread may take over its next step: it may have a name to look up first. */
#define NEXT_STEP_NS SECOND
/* Only what follows this quickly is taken for a stand-in. It allows for a busy machine. */
#define AT_ONCE_NS (200 * MILLISECOND)
/* An event loop that has waited again may have turned to other work. */
#define NEXT_TURN_NS (5 * MILLISECOND)

enum {
    /* An event loop may collect many errors before it acts on the first. */
    HAND_OVERS = 64
};

static struct hand_over {
    struct walk walk;
    uintptr_t thread;
    struct serving_progress progress;
    int64_t at_ns;  /* of the error, and then of the next step */
    uint64_t owner; /* of the habits; 0 if this is to teach nothing */
    uint64_t endpoint;
    uint16_t port;
    bool is_supervised;
    enum reason reason;
    struct count_row *next_row; /* NULL until the next step, and again once that has the walk */
} hand_overs[HAND_OVERS];

static size_t next_index;
/* These two are read without the lock. */
static _Atomic uintptr_t threads_yet_to_move[HAND_OVERS];
static _Atomic int64_t watch_until; /* by the stopwatch */

struct count_row *_Atomic hand_overs_next_row;

static size_t index_by_age(size_t age)
{
    return (next_index - 1 - age) % HAND_OVERS;
}

void hand_overs_note(const struct call *call, bool may_teach, int64_t now_ns)
{
    const struct retry *retry = &call->retry;
    size_t index = next_index++ % HAND_OVERS;
    struct hand_over *hand_over = &hand_overs[index];
    *hand_over = (struct hand_over){
        .walk = call->walk,
        .thread = call->thread,
        .progress = serving_progress,
        .at_ns = now_ns,
        .owner = may_teach ? call->habits_owner : 0,
        .endpoint = endpoint_of(&retry->destination),
        .port = retry->destination.port,
        .is_supervised = call->pid != 0,
        .reason = retry->reason,
    };
    walk_pass(&hand_over->walk, retry);
    threads_yet_to_move[index] = call->thread;
    watch_until = stopwatch_start() + NEXT_STEP_NS;
}

/* The error that this thread is acting on by going to `destination`, or NULL. */
static struct hand_over *take_latest(const struct destination *destination, uintptr_t thread,
                                     int64_t now_ns)
{
    for (size_t age = 0; age < HAND_OVERS; age++) {
        size_t index = index_by_age(age);
        if (threads_yet_to_move[index] != thread)
            continue;
        struct hand_over *hand_over = &hand_overs[index];
        bool has_turned = hand_over->progress.turns != serving_progress.turns;
        bool has_accepted = hand_over->progress.accepts != serving_progress.accepts;
        /* Within one turn, a proxy may well attend to its other clients first. */
        bool is_busy = !has_turned && serving_in_event_loop();
        bool is_fresh = (is_busy || !has_accepted) &&
                        now_ns - hand_over->at_ns <= (has_turned ? NEXT_TURN_NS : NEXT_STEP_NS);
        bool goes_on = is_fresh && walk_goes_on_to(&hand_over->walk, destination);
        if (goes_on || !is_fresh || !is_busy)
            threads_yet_to_move[index] = 0;
        if (goes_on)
            return hand_over;
    }
    return NULL;
}

/* An error that a link caused has cost that link a point, which it now wins back twice. */
static void learn(const struct hand_over *from, const struct destination *to)
{
    uint64_t endpoint = endpoint_of(to);
    if (from->owner == 0 || endpoint == from->endpoint)
        return;
    bool was_expected = from->reason == REASON_LEARNT_STAND_IN;
    /* Under the supervisor a thread may stand for all of a process, so what it dials anyway proves
     * nothing. */
    struct recent_dial last;
    if (from->is_supervised && !was_expected && recent_dials_find(endpoint, &last) &&
        stopwatch_start() - last.stopwatch < NEXT_STEP_NS)
        return;
    habits_adjust_link(from->owner, from->endpoint, endpoint, was_expected ? 2 : 1);
    if (was_expected)
        habits_set_trial(from->owner, from->endpoint, 0);
    /* Servers on one port are peers. Any other may be a fallback, with no way back. */
    if (to->port == from->port)
        habits_adjust_link(from->owner, endpoint, from->endpoint, 1);
}

__attribute__((noinline)) static void follow(const struct destination *destination,
                                             uintptr_t thread)
{
    bool has_entered = lock_enter();
    if (!lock_is_mine)
        return;
    int64_t now_ns = clock_now_ns();
    struct hand_over *hand_over = take_latest(destination, thread, now_ns);
    if (hand_over) {
        if (now_ns - hand_over->at_ns <= AT_ONCE_NS)
            learn(hand_over, destination);
        hand_over->at_ns = now_ns;
        hand_over->next_row = counts_row_for(&statistics, destination);
        hand_overs_next_row = hand_over->next_row;
    }
    if (has_entered)
        lock_leave();
}

bool hand_overs_are_watched(int64_t stopwatch)
{
    return stopwatch < atomic_load_explicit(&watch_until, memory_order_relaxed);
}

void hand_overs_follow(const struct destination *destination, uintptr_t thread, int64_t stopwatch)
{
    if (!hand_overs_are_watched(stopwatch))
        return;
    for (size_t i = 0; i < HAND_OVERS; i++)
        if (atomic_load_explicit(&threads_yet_to_move[i], memory_order_relaxed) == thread) {
            follow(destination, thread);
            return;
        }
}

void hand_overs_inherit(struct call *call)
{
    const struct retry *retry = &call->retry;
    struct hand_over *found = NULL;
    if (retry->destination.kind == CALL_GETADDRINFO)
        found = take_latest(&retry->destination, call->thread, retry->started_ns);
    /* The lookup may succeed, and then the walk goes on with the connect after it. */
    if (found)
        threads_yet_to_move[found - hand_overs] = call->thread;
    for (size_t age = 0; !found && age < HAND_OVERS && age < next_index; age++) {
        struct hand_over *hand_over = &hand_overs[index_by_age(age)];
        if (hand_over->next_row == call->row && hand_over->thread == call->thread &&
            retry->started_ns - hand_over->at_ns < AT_ONCE_NS)
            found = hand_over;
    }
    if (!found)
        return;
    call->walk = found->walk;
    found->next_row = NULL;
}

bool hand_overs_end_walk(const struct count_row *row, int64_t now_ns)
{
    struct hand_over *ended = NULL;
    hand_overs_next_row = NULL;
    for (struct hand_over *each = hand_overs; each < hand_overs + HAND_OVERS; each++) {
        if (!each->next_row || now_ns - each->at_ns >= NEXT_STEP_NS)
            continue;
        if (!ended && each->next_row == row) {
            ended = each;
            ended->next_row = NULL;
        } else
            hand_overs_next_row = each->next_row;
    }
    return ended && walk_has_waited(&ended->walk);
}
