#include "shim/os/resolver.h"

#include "shim/os/kernel.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

static void take_line(void *list, struct span line)
{
    search_list_take_line(list, line);
}

static void take_variable(struct search_list *list, const char *keyword, const char *value)
{
    static char buffer[sizeof list->domains];
    struct text line = text_in(buffer, sizeof buffer);
    if (!value)
        return;
    text_add(&line, keyword);
    text_add(&line, value);
    search_list_take_line(list, span_of(buffer));
}

/* Not through res_init, which allocates. Whoever asks during the one reading gets an empty list. */
const struct search_list *resolver_search_list(void)
{
    static struct search_list list;
    static struct search_list empty;
    static atomic_flag is_begun = ATOMIC_FLAG_INIT;
    static atomic_bool is_read;
    if (!is_read && !atomic_flag_test_and_set(&is_begun)) {
        int saved_errno = errno;
        search_list_init(&list);
        proc_file_each_line("/etc/resolv.conf", take_line, &list);
        take_variable(&list, "search ", getenv("LOCALDOMAIN"));
        take_variable(&list, "options ", getenv("RES_OPTIONS"));
        errno = saved_errno;
        is_read = true;
    }
    return is_read ? &list : &empty;
}
