#include "shim/core/settings.h"

#include "policy/config/rule_parser.h"
#include "shim/os/kernel.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

struct settings settings;

static bool may_be_ours(const char *assignment)
{
    struct span start = {assignment, strnlen(assignment, sizeof "RETRY_")};
    return span_take_prefix(&start, "RETRY_");
}

bool settings_are_given(char *const *environment)
{
    for (; environment && *environment; environment++)
        if (ascii_upper(**environment) == 'R' && may_be_ours(*environment))
            return true;
    return false;
}

static void complain(struct line_sink complaints, const char *variable, const char *problem)
{
    char buffer[COMPLAINT_SIZE];
    struct text text = text_in(buffer, sizeof buffer);
    text_printf(&text, "%s: %s (%s)", variable, problem, error_name(errno));
    complaints.put(complaints.context, buffer);
}

static bool anchor(struct span path, char buffer[PATH_MAX])
{
    size_t length = 0;
    if (path.start[0] != '/') {
        if (!getcwd(buffer, PATH_MAX - 1))
            return false;
        length = strlen(buffer);
        buffer[length++] = '/';
    }
    errno = ENAMETOOLONG;
    return span_copy(path, buffer + length, PATH_MAX - length);
}

static void keep_path(struct span *path, char buffer[PATH_MAX], const char *variable,
                      struct line_sink complaints)
{
    if (path->length == 0)
        return;
    bool anchored = anchor(*path, buffer);
    if (!anchored)
        complain(complaints, variable, "cannot make the path absolute");
    *path = span_of(anchored ? buffer : "");
}

static void keep_paths(struct options *options, struct line_sink complaints)
{
    static char config[PATH_MAX], log[PATH_MAX], report[PATH_MAX], state[PATH_MAX];
    keep_path(&options->config, config, "RETRY_CONFIG", complaints);
    keep_path(&options->report, report, "RETRY_REPORT", complaints);
    keep_path(&options->state, state, "RETRY_STATE", complaints);
    /* Opened by name, /dev/stderr could be a data file that has taken descriptor 2. */
    if (span_is(options->log, "stderr") || span_is(options->log, "/dev/stderr"))
        options->log.length = 0;
    if (span_is(options->log, "syslog"))
        options->log = span_of("syslog");
    else
        keep_path(&options->log, log, "RETRY_LOG", complaints);
}

static void load_rules(enum rule_source source, struct rule_input input,
                       struct line_sink complaints)
{
    if (input.text.length == 0)
        return;
    void *memory = kernel_allocate(rules_memory_needed(input.text));
    if (memory)
        rules_parse(&input, memory, &settings.rules[source], complaints);
    else
        complain(complaints, input.source, "no memory for the rules");
}

static void take_variable(const char *assignment, struct line_sink complaints)
{
    char buffer[COMPLAINT_SIZE];
    struct text complaint = text_in(buffer, sizeof buffer);
    if (environment_take(&settings.environment, assignment, &complaint) == VARIABLE_REFUSED)
        complaints.put(complaints.context, buffer);
}

void settings_load(char *const *environment, struct line_sink complaints)
{
    struct options *options = &settings.environment.options;
    environment_init(&settings.environment);
    for (; environment && *environment; environment++)
        if (may_be_ours(*environment))
            take_variable(*environment, complaints);
    if (options->disable)
        return;
    keep_paths(options, complaints);
    load_rules(RULES_VARIABLE, (struct rule_input){"RETRY_RULES", SYNTAX_RETRY, options->rules},
               complaints);
    load_rules(CHAOS_VARIABLE, (struct rule_input){"RETRY_CHAOS", SYNTAX_CHAOS, options->chaos},
               complaints);
}
