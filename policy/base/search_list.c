#include "policy/base/search_list.h"

#include "policy/base/destination.h"
#include "policy/base/glob.h"
#include "policy/base/number.h"

#include <string.h>

void search_list_init(struct search_list *list)
{
    list->ndots = 1;
    list->domains[0] = '\0';
}

static struct span take_word(struct span *rest)
{
    struct span word = {rest->start, 0};
    while (word.length < rest->length && !ascii_is_space(rest->start[word.length]))
        word.length++;
    *rest = span_trim(span_from(*rest, word.length));
    return word;
}

void search_list_take_line(struct search_list *list, struct span line)
{
    struct span keyword = take_word(&line);
    while (span_is(keyword, "options") && line.length > 0) {
        struct span option = take_word(&line);
        if (span_take_prefix(&option, "ndots:"))
            number_parse_whole(option, &list->ndots);
    }
    if (!span_is(keyword, "search") && !span_is(keyword, "domain"))
        return;
    struct text domains = text_in(list->domains, sizeof list->domains);
    while (line.length > 0 && !strchr("#;", line.start[0])) {
        struct span domain = take_word(&line);
        span_take_suffix(&domain, ".");
        for (size_t i = 0; i < domain.length; i++)
            text_add_char(&domains, ascii_lower(domain.start[i]));
        text_add_char(&domains, ' ');
    }
}

/*
 * Under Kubernetes's ndots:5 the resolver tries api.example.com in the cluster's domains too, but
 * nobody means a rule for the cluster to cover it. Endings that also name namespaces, such as dev
 * and app, are left out.
 */
bool name_may_be_short(const char *name)
{
    struct span endings = span_of("com net org edu gov mil int info biz io co ai me us eu uk de fr "
                                  "nl ch ru cn jp in au br ca arpa example invalid internal local "
                                  "localhost");
    const char *dot = strrchr(name, '.');
    for (struct span ending; span_next(&endings, ' ', &ending);)
        if (span_is(ending, dot ? dot + 1 : name))
            return !dot && !span_is(ending, "localhost");
    return name[0] != '\0';
}

bool search_list_completes(const struct search_list *list, const char *name, const char *glob)
{
    int64_t dots = 0;
    for (const char *at = name; *at; at++)
        dots += *at == '.';
    /* With ndots:0, a single label is still searched for once it has failed as it is. */
    if (dots >= larger(list->ndots, 1))
        return false;
    struct span domains = span_of(list->domains);
    for (struct span domain; span_next(&domains, ' ', &domain);) {
        char whole[NAME_SIZE];
        struct text text = text_in(whole, sizeof whole);
        text_add(&text, name);
        text_add_char(&text, '.');
        if (domain.length > 0 &&
            span_copy(domain, whole + text.length, sizeof whole - text.length) &&
            glob_matches(glob, whole))
            return true;
    }
    return false;
}
