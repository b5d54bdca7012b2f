#include "cli/common/variables.h"

#include "cli/common/message.h"
#include "policy/config/environment.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

char *variable_value(const char *name)
{
    struct environment environment;
    struct span value;
    environment_read(&environment, environ, &(struct remarks){0});
    memcpy(&value, (char *)&environment.options + option_named(name)->offset, sizeof value);
    return value.length > 0 ? formatted("%.*s", (int)value.length, value.start) : NULL;
}

static void set_or_unset(const char *variable, const char *value)
{
    if (value)
        setenv(variable, value, true);
    else
        unsetenv(variable);
}

void variable_override(const char *name, const char *value)
{
    struct words variable;
    struct text text = text_in(variable.string, sizeof variable.string);
    text_add(&text, FLAG_PREFIX);
    text_add_upper(&text, name);
    set_or_unset(variable.string, value);

    /* setenv and unsetenv move the array, though never the strings. */
    size_t count = 0;
    while (environ[count])
        count++;
    char **found =
        memcpy(resized(NULL, count + 1, sizeof *found), environ, (count + 1) * sizeof *found);
    for (char **at = found; *at; at++) {
        const char *equals = strchr(*at, '=');
        if (!equals || !span_is(variable_setting_name(*at), name))
            continue;
        char *copy = formatted(OVERRIDDEN_PREFIX "%.*s", (int)(equals - *at), *at);
        set_or_unset(copy, value ? equals + 1 : NULL);
        free(copy);
    }
    free(found);
}

void variable_restore(const char *name)
{
    variable_override(name, NULL);
}
