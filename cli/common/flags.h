/*
 * Reads a subcommand's flags. Those for settings come from the tables in keys.c, and each
 * overrides its variable. Help and shell completion come from the same list.
 */
#pragma once

#include <stdbool.h>

struct own_flag {
    const char *name;
    const char *operand; /* a placeholder, or words separated by |; NULL if it takes none */
    const char *help;
    /* Gets the operand, or "". After a placeholder that ends in ... it gets them all, a line each.
     */
    const char **value;
};

enum setting_flags {
    SETTINGS_REFUSED,
    SETTINGS_TAKEN,
    SETTINGS_LISTED /* in --help too */
};

struct usage {
    const char *operands;
    const char *purpose;
    int least_operands;
    int most_operands;          /* or REST_IS_A_COMMAND, whose flags are its own */
    const struct own_flag *own; /* ends with an empty one; may be NULL */
    enum setting_flags settings;
};

enum {
    REST_IS_A_COMMAND = -1
};

/* Returns the operands, ending with NULL. Exits after --help, and on any fault. */
char **flags_parse(const struct usage *usage, int argc, char **argv);

/* Which of the |-separated `words` the flag's value is. Exits if it is none. */
int flags_choose(const char *flag, const char *words, const char *value);
