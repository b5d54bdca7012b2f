#include "policy/base/glob.h"

#include <string.h>

static const struct {
    char name[12];
    char ranges[9]; /* the first and last byte of each */
} classes[] = {
    {"[:alnum:]", "09AZaz"}, {"[:alpha:]", "AZaz"}, {"[:blank:]", "\t\t  "},
    {"[:digit:]", "09"},     {"[:graph:]", "!~"},   {"[:cntrl:]", "\1\37\177\177"},
    {"[:lower:]", "az"},     {"[:print:]", " ~"},   {"[:punct:]", "!/:@[`{~"},
    {"[:space:]", "\t\r  "}, {"[:upper:]", "AZ"},   {"[:xdigit:]", "09AFaf"},
};

static unsigned char take_literal(const char **glob)
{
    if ((*glob)[0] == '\\' && (*glob)[1])
        ++*glob;
    return (unsigned char)*(*glob)++;
}

/* Takes a class, a range or one byte off the inside of brackets. */
static bool take_member(const char **glob, unsigned char byte)
{
    for (size_t i = 0; **glob == '[' && i < sizeof classes / sizeof classes[0]; i++) {
        size_t length = strlen(classes[i].name);
        if (strncmp(*glob, classes[i].name, length) != 0)
            continue;
        *glob += length;
        for (const char *range = classes[i].ranges; *range; range += 2)
            if (byte >= range[0] && byte <= range[1])
                return true;
        return false;
    }
    unsigned char first = take_literal(glob);
    if ((*glob)[0] != '-' || !(*glob)[1] || (*glob)[1] == ']')
        return byte == first;
    ++*glob;
    return byte <= take_literal(glob) && byte >= first;
}

/* Takes one element other than a star. A bracket that is never closed stands for itself. */
static bool take_element(const char **glob, unsigned char byte)
{
    if (**glob == '[') {
        bool is_negated = (*glob)[1] == '!' || (*glob)[1] == '^';
        const char *members = *glob + 1 + is_negated;
        const char *at = members;
        bool is_member = false;
        while (*at && (*at != ']' || at == members))
            is_member |= take_member(&at, byte);
        if (*at) {
            *glob = at + 1;
            return is_member != is_negated;
        }
    }
    bool is_wild = **glob == '?';
    return take_literal(glob) == byte || is_wild;
}

/* Only the latest star ever needs to take more: it can absorb whatever an earlier one could. */
bool glob_matches(const char *glob, const char *string)
{
    const char *after_star = NULL;
    const char *star_end = NULL;
    /* Most globs begin with plain text, in which most strings differ from them. */
    for (; *glob && *glob != '*' && *glob != '?' && *glob != '[' && *glob != '\\'; glob++, string++)
        if (*glob != *string)
            return false;
    while (*string) {
        if (*glob == '*') {
            after_star = ++glob;
            star_end = string;
        } else if (*glob && take_element(&glob, (unsigned char)*string))
            string++;
        else if (after_star) {
            glob = after_star;
            string = ++star_end;
        } else
            return false;
    }
    return glob[strspn(glob, "*")] == '\0';
}
