#include "shim/core/settings.h"

#include "policy/config/rule_parser.h"
#include "shim/os/kernel.h"
#include "shim/os/resolver.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

struct settings settings;

bool settings_are_given(char *const *environment)
{
    for (; environment && *environment; environment++)
        if (variable_has_our_prefix(*environment))
            return true;
    return false;
}

const char *settings_variable(const char *option)
{
    static char names[OPTION_KEY_COUNT][VARIABLE_NAME_SIZE];
    const struct key *key = option_named(option);
    struct text name = text_in(names[key - option_keys], sizeof names[0]);
    environment_format_variable(&name, &settings.environment, key, NULL);
    return name.string;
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

static void keep_path(struct span *path, char buffer[PATH_MAX], const char *option,
                      struct line_sink complaints)
{
    if (path->length == 0)
        return;
    bool anchored = anchor(*path, buffer);
    if (!anchored)
        complain(complaints, settings_variable(option), "cannot make the path absolute");
    *path = span_of(anchored ? buffer : "");
}

static void keep_paths(struct options *options, struct line_sink complaints)
{
    static char config[PATH_MAX], log[PATH_MAX], report[PATH_MAX], state[PATH_MAX];
    keep_path(&options->config, config, "config", complaints);
    keep_path(&options->report, report, "report", complaints);
    keep_path(&options->state, state, "state", complaints);
    /* Opened by name, /dev/stderr could be a data file that has taken descriptor 2. */
    if (span_is(options->log, "stderr") || span_is(options->log, "/dev/stderr"))
        options->log.length = 0;
    if (span_is(options->log, "syslog"))
        options->log = span_of("syslog");
    else
        keep_path(&options->log, log, "log", complaints);
}

static void load_rules(enum rule_source source, const char *option, struct span text,
                       struct line_sink complaints)
{
    if (text.length == 0)
        return;
    const struct rule_input input = {settings_variable(option),
                                     source == CHAOS_VARIABLE ? SYNTAX_CHAOS : SYNTAX_RETRY, text,
                                     resolver_search_list};
    void *memory = kernel_allocate(rules_memory_needed(text));
    if (memory)
        rules_parse(&input, memory, &settings.rules[source], complaints);
    else
        complain(complaints, input.source, "no memory for the rules");
}

void settings_load(char *const *environment, const struct remarks *remarks,
                   struct line_sink complaints)
{
    struct options *options = &settings.environment.options;
    environment_read(&settings.environment, environment, remarks);
    if (options->disable)
        return;
    keep_paths(options, complaints);
    load_rules(RULES_VARIABLE, "rules", options->rules, complaints);
    load_rules(CHAOS_VARIABLE, "chaos", options->chaos, complaints);
}
