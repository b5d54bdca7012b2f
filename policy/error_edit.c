#include "policy/error_edit.h"

#include <string.h>

static void fill_class_of(struct error_set *set, int error)
{
    if (error < 0)
        set->words[0] = UINT32_MAX;
    else
        memset(&set->words[1], 0xff, sizeof set->words - sizeof set->words[0]);
}

static bool parse_item(struct span item, struct error_edit *edit)
{
    if (span_is(item, "any")) {
        memset(edit, 0xff, sizeof *edit);
        return true;
    }
    bool removes = span_take_prefix(&item, "-");
    bool edits = removes || span_take_prefix(&item, "+");
    int error;
    if (!error_parse(span_trim(item), &error))
        return false;
    if (!edits)
        fill_class_of(&edit->removed, error);
    if (removes) {
        error_set_add(&edit->removed, error);
        error_set_remove(&edit->added, error);
    } else
        error_set_add(&edit->added, error);
    return true;
}

bool error_edit_parse(struct span text, struct error_edit *edit)
{
    *edit = (struct error_edit){0};
    for (struct span item; span_next(&text, ',', &item);)
        if (!parse_item(item, edit))
            return false;
    return true;
}

void error_edit_apply(const struct error_edit *edit, struct error_set *set)
{
    for (size_t i = 0; i < ERROR_SET_WORDS; i++)
        set->words[i] = (set->words[i] & ~edit->removed.words[i]) | edit->added.words[i];
}

/* No error has the lowest or the highest number, so only a whole class can put them in a set. */
static bool has_class_of(const struct error_set *set, int error)
{
    return error_set_has(set, error < 0 ? ERROR_LOWEST : ERROR_HIGHEST);
}

static bool class_is_empty(const struct error_set *set, int error)
{
    uint32_t errnos = 0;
    for (size_t i = 1; i < ERROR_SET_WORDS; i++)
        errnos |= set->words[i];
    return (error < 0 ? set->words[0] : errnos) == 0;
}

static void add_item(struct text *text, size_t list_start, const char *sign, int error)
{
    text_printf(text, "%s%s%s", text->length > list_start ? "," : "", sign, error_name(error));
}

static void format_error(struct text *text, size_t list_start, const struct error_edit *edit,
                         int error)
{
    bool added = error_set_has(&edit->added, error);
    bool replaces = has_class_of(&edit->removed, error);
    if (has_class_of(&edit->added, error)) {
        if (!added)
            add_item(text, list_start, "-", error);
    } else if (added)
        add_item(text, list_start, replaces ? "" : "+", error);
    else if (!replaces && error_set_has(&edit->removed, error))
        add_item(text, list_start, "-", error);
    else if (replaces && (error == 1 || error == -1) && class_is_empty(&edit->added, error)) {
        /* The only way to spell an empty class is to name an error and take it out again. */
        add_item(text, list_start, "", error);
        add_item(text, list_start, "-", error);
    }
}

void error_edit_format(struct text *text, const struct error_edit *edit)
{
    size_t list_start = text->length;
    if (has_class_of(&edit->added, 1))
        text_add(text, "any");
    for (int error = ERROR_LOWEST, parsed; error <= ERROR_HIGHEST; error++)
        if (error_parse(span_of(error_name(error)), &parsed))
            format_error(text, list_start, edit, error);
}
