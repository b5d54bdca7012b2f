#include "tests/support/preloads/scripted_hook.h"

/* A scenario finds this with dlsym and sets it. */
struct scripted_hook scripted_hook;

enum retryshim_verdict retryshim_on_success(const struct retryshim_event *event,
                                            enum retryshim_verdict so_far)
{
    return event->error == 0 ? scripted_hook.judge(event, so_far) : RETRYSHIM_GIVE_UP;
}

enum retryshim_verdict retryshim_on_failure(const struct retryshim_event *event,
                                            enum retryshim_verdict so_far)
{
    return event->error != 0 ? scripted_hook.judge(event, so_far) : RETRYSHIM_GIVE_UP;
}

void retryshim_on_done(const struct retryshim_event *event, enum retryshim_outcome outcome)
{
    scripted_hook.done(event, outcome);
}
