#include "shim/fd/relookup.h"

#include "shim/core/moves.h"
#include "shim/core/process.h"
#include "shim/fd/lookup.h"
#include "shim/os/clock.h"
#include "shim/os/signals.h"

__attribute__((noinline)) static void look_up(struct destination destination,
                                              const sigset_t *program_mask)
{
    struct answer answer;
    lock_leave();
    signals_release(program_mask);
    bool is_answered = lookup_once(destination.name, &answer);
    signals_hold(NULL);
    lock_enter();
    moves_note_answer(&destination, is_answered ? &answer : NULL, clock_now_ns());
}

bool relookup_if_due(struct dial *dial, int64_t now_ns, const sigset_t *program_mask)
{
    if (!dial_is_waiting(dial) || now_ns < dial_status(dial).wake_ns ||
        !moves_claim_lookup(dial_call(dial), now_ns))
        return false;
    look_up(dial_call(dial)->retry.destination, program_mask);
    return true;
}
