#include "shim/core/runtime.h"

#include "shim/core/config_file.h"
#include "shim/core/hooks.h"
#include "shim/core/log.h"
#include "shim/core/output.h"
#include "shim/core/process.h"
#include "shim/core/settings.h"
#include "shim/core/shared_state.h"
#include "shim/core/statistics.h"
#include "shim/core/summary.h"
#include "shim/os/clock.h"

#include <errno.h>
#include <string.h>

struct kept_lines {
    char lines[4096]; /* each terminated */
    size_t length;
    unsigned left_out;
};

static struct kept_lines complaints; /* for the first network call */
static struct kept_lines doubts;     /* for the first failure: they may be the program's own */

static struct config_file config;
static unsigned config_changes;
static _Atomic int64_t chores_due; /* by the stopwatch's clock */

static void keep_line(void *context, const char *line)
{
    struct kept_lines *kept = context;
    if (span_copy(span_of(line), kept->lines + kept->length, sizeof kept->lines - kept->length))
        kept->length += strlen(line) + 1;
    else
        kept->left_out++;
}

static void log_kept_lines(struct kept_lines *kept)
{
    for (size_t at = 0; at < kept->length; at += strlen(kept->lines + at) + 1)
        log_complaints.put(NULL, kept->lines + at);
    if (kept->left_out > 0)
        log_process(LOG_LEVEL_WARN, "bad_setting", "%u more faults; `retryshim check` lists all",
                    kept->left_out);
    kept->length = 0;
    kept->left_out = 0;
}

void runtime_report_doubts(void)
{
    log_kept_lines(&doubts);
}

void runtime_start(char *const *environment)
{
    const struct line_sink for_later = {keep_line, &complaints};
    const struct remarks remarks = {{
        [REMARK_REFUSED] = for_later,
        [REMARK_DOUBTFUL_VALUE] = {keep_line, &doubts},
        [REMARK_DOUBTFUL_NAME] = {keep_line, &doubts},
    }};
    const struct options *options = &settings.environment.options;
    bool has_settings = settings_are_given(environment);
    process_start(has_settings ? clock_now_ns() : 0);
    output_adopt_stderr();
    settings_load(has_settings ? environment : NULL, &remarks, for_later);
    if (!has_settings || options->disable)
        return;
    shared_state_start(environment);
    hooks_load(options->hooks, for_later);
    config.path = options->config.length > 0 ? options->config.start : NULL;
    slow_path_review_settings(config.path || complaints.length > 0);
}

static void log_first_complaint(void *has_complained, const char *line)
{
    if (!*(bool *)has_complained)
        log_process(LOG_LEVEL_WARN, "bad_setting", "%s: %s%s", settings_variable("config"), line,
                    config.rules.count > 0 && config.error != ENOENT
                        ? "; the last good rules stay in force"
                        : "");
    *(bool *)has_complained = true;
}

static void follow_config(void)
{
    bool has_complained = false;
    enum config_change change =
        config_file_refresh(&config, &settings.rules[RULES_FILE],
                            (struct line_sink){log_first_complaint, &has_complained});
    if (change == CONFIG_LOADED)
        log_process(LOG_LEVEL_INFO, "reload", "%s: %zu rules are in force",
                    settings_variable("config"), config.rules.count);
    if (change == CONFIG_LOADED || change == CONFIG_MISSING) {
        config_changes++;
        slow_path_review_settings(true);
    }
}

_Atomic bool runtime_chores_have_begun;

bool runtime_has_due_chores(void)
{
    return stopwatch_start() >= chores_due;
}

static void do_chores_if_due(void)
{
    if (!runtime_has_due_chores())
        return;
    log_kept_lines(&complaints);
    if (config.path)
        follow_config();
    else
        slow_path_review_settings(false);
    chores_due = capped_sum(stopwatch_start(), settings.environment.options.reload_ns);
}

void runtime_do_due_chores(void)
{
    if (!runtime_chores_have_begun)
        runtime_chores_have_begun = true;
    if (!runtime_has_due_chores() || !lock_enter())
        return;
    do_chores_if_due();
    lock_leave();
}

unsigned runtime_rules_version(void)
{
    if (!config.path)
        return 0;
    do_chores_if_due();
    return 2 * config_changes + 1;
}

void runtime_reset_after_fork(void)
{
    process_after_fork();
    lock_reset_after_fork();
    statistics_start_over();
    log_reset_after_fork();
    summary_reset_after_fork();
}
