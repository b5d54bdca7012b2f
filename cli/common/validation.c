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

int load_settings(enum missing_config missing)
{
    static struct config_file config;
    const struct options *options = &settings.environment.options;
    int faults = 0;
    settings_load(environ, counted_complaints(&faults));
    if (options->disable || options->config.length == 0)
        return faults;
    config.path = options->config.start;
    if (missing == MISSING_CONFIG_IS_A_FAULT || !is_missing(config.path))
        config_file_refresh(&config, &settings.rules[RULES_FILE], counted_complaints(&faults));
    return faults;
}
