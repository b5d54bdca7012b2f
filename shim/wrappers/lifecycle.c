#include "shim/wrappers/lifecycle.h"

#include "shim/core/output.h"
#include "shim/core/process.h"
#include "shim/core/runtime.h"
#include "shim/core/settings.h"
#include "shim/core/summary.h"
#include "shim/fd/connection.h"
#include "shim/fd/real.h"
#include "shim/fd/supervised.h"
#include "shim/wait/select.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/auxv.h>

_Atomic enum shim_state shim_state;
bool shim_is_supervised;

static void after_fork_in_child(void)
{
    runtime_reset_after_fork();
    connections_reset_after_fork();
    select_reset_after_fork();
}

bool shim_start(void)
{
    enum shim_state expected = SHIM_UNSTARTED;
    if (!atomic_compare_exchange_strong(&shim_state, &expected, SHIM_STARTING))
        return false;
    int saved_errno = errno;
    /* Whoever runs a setuid program must not choose its hooks, or the files that it writes. */
    bool trusts_environment = getauxval(AT_SECURE) == 0;
    runtime_start(trusts_environment ? environ : NULL);
    shim_is_supervised =
        trusts_environment && getenv(SUPERVISED_VARIABLE) && !supervised_mark_calls();
    bool is_active = !settings.environment.options.disable &&
                     pthread_atfork(process_before_fork, NULL, after_fork_in_child) == 0;
    shim_state = is_active ? SHIM_ACTIVE : SHIM_DISABLED;
    errno = saved_errno;
    return is_active;
}

__attribute__((constructor)) static void start_with_host(void)
{
    shim_start();
}

__attribute__((destructor)) void shim_finish(void)
{
    if (shim_state != SHIM_ACTIVE || (!dials_exist() && !summary_is_due()) || !lock_enter())
        return;
    connections_abandon_all();
    summary_finish();
    lock_leave();
}

void shim_before_exec(void)
{
    if (shim_state != SHIM_ACTIVE || !summary_is_due() || !lock_enter())
        return;
    connections_settle_all();
    summary_finish_and_start_over();
    lock_leave();
}

void shim_before_closing_stderr(void)
{
    if (shim_state != SHIM_ACTIVE || !output_goes_to_stderr() || !summary_table_is_due() ||
        !lock_enter())
        return;
    connections_settle_all();
    if (output_has_stderr())
        summary_print_table();
    lock_leave();
}

bool shim_before_replacing_stderr(void)
{
    if (shim_state != SHIM_ACTIVE || !lock_enter())
        return false;
    bool is_live = output_has_stderr();
    lock_leave();
    return is_live;
}

void shim_after_replacing_stderr(void)
{
    if (!lock_enter())
        return;
    output_adopt_stderr();
    lock_leave();
}
