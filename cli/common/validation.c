#include "cli/common/validation.h"

#include "shim/core/config_file.h"

#include <err.h>
#include <errno.h>
#include <unistd.h>

static void print_complaint(void *faults, const char *line)
{
    warnx("%s", line);
    ++*(int *)faults;
}

struct line_sink counted_complaints(int *faults)
{
    return (struct line_sink){print_complaint, faults};
}

static bool is_missing(const char *path)
{
    return access(path, F_OK) != 0 && errno == ENOENT;
}

static void print_warning(void *context, const char *line)
{
    (void)context;
    warnx("%s", line);
}

int load_settings(enum missing_config missing)
{
    static struct config_file config;
    static const struct remarks as_warnings = {{[REMARK_REFUSED] = {print_warning, NULL},
                                                [REMARK_DOUBTFUL_VALUE] = {print_warning, NULL}}};
    const struct options *options = &settings.environment.options;
    int faults = 0;
    bool is_strict = missing == MISSING_CONFIG_IS_A_FAULT;
    const struct line_sink counted = counted_complaints(&faults);
    const struct remarks as_faults = {{[REMARK_REFUSED] = counted,
                                       [REMARK_DOUBTFUL_VALUE] = counted,
                                       [REMARK_DOUBTFUL_NAME] = counted}};
    settings_load(environ, is_strict ? &as_faults : &as_warnings, counted);
    if (options->disable || options->config.length == 0)
        return faults;
    config.path = options->config.start;
    if (is_strict || !is_missing(config.path))
        config_file_refresh(&config, &settings.rules[RULES_FILE], counted);
    return faults;
}
