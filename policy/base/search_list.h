/* The domains with which the resolver completes a short name, as resolv.conf gives them. */
#pragma once

#include "policy/base/text.h"

#include <stdint.h>

struct search_list {
    int64_t ndots;     /* a name with fewer dots is short */
    char domains[512]; /* in lower case, separated by spaces */
};

void search_list_init(struct search_list *list);

/* Any line of resolv.conf. */
void search_list_take_line(struct search_list *list, struct span line);

/* False for a name that ends as whole ones do, such as example.com, whatever ndots says. */
bool name_may_be_short(const char *name);

/* Whether `name` is short, and matches `glob` once one of the domains is added. */
bool search_list_completes(const struct search_list *list, const char *name, const char *glob);
