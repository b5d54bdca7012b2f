#include "cli/common/library.h"

#include "cli/common/commands.h"
#include "cli/common/message.h"

#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#define SEPARATORS " :"

static char *find_in(const char *directory, const char *relative)
{
    char *candidate = formatted("%s/%s/" LIBRARY_NAME, directory, relative);
    char *path = realpath(candidate, NULL);
    free(candidate);
    return path;
}

char *library_find(void)
{
    char *self = realpath("/proc/self/exe", NULL);
    if (!self) {
        warn("cannot find " LIBRARY_NAME " without /proc/self/exe");
        return NULL;
    }
    const char *directory = dirname(self);
    char *path = find_in(directory, ".");
    path = path ? path : find_in(directory, LIBDIR_FROM_BINDIR);
    if (!path)
        warnx("cannot find " LIBRARY_NAME " in %s, or in " LIBDIR_FROM_BINDIR " from there",
              QUOTED(directory));
    free(self);
    return path;
}

/* `rest` always ends where its string does. */
bool preload_next(struct span *rest, struct span *entry)
{
    *rest = span_from(*rest, strspn(rest->start, SEPARATORS));
    *entry = (struct span){rest->start, strcspn(rest->start, SEPARATORS)};
    *rest = span_from(*rest, entry->length);
    return entry->length > 0;
}

bool preload_is_ours(struct span entry)
{
    return span_take_suffix(&entry, LIBRARY_NAME) &&
           (entry.length == 0 || span_take_suffix(&entry, "/"));
}

/* Where 32-bit programs can run, a name that suits them too; the Makefile has the reason. */
static char *for_every_platform(char *path)
{
    const char *platform = (const char *)getauxval(AT_PLATFORM); /* NOLINT(*-no-int-to-ptr) */
    if (!platform || strcmp(platform, "x86_64") != 0 || access("/lib/ld-linux.so.2", F_OK) != 0)
        return path;
    char *general = formatted("%.*s/retryshim-platforms/$PLATFORM/" LIBRARY_NAME,
                              (int)(strrchr(path, '/') - path), path);
    bool exists = access(general, R_OK) == 0;
    free(exists ? path : general);
    return exists ? general : path;
}

/* Last, because a sanitizer's runtime insists on being first. */
void library_preload(void)
{
    char *path = library_find();
    if (!path)
        exit(EXIT_RUN_FAILED);
    path = for_every_platform(path);
    if (strpbrk(path, SEPARATORS))
        errx(EXIT_RUN_FAILED,
             "LD_PRELOAD cannot hold %s, which has a space or a colon; "
             "move or install retryshim elsewhere",
             QUOTED(path));
    const char *given = getenv("LD_PRELOAD");
    struct span rest = span_of(given ? given : "");
    size_t size = rest.length + 1 + strlen(path) + 1;
    struct text list = text_in(resized(NULL, size, 1), size);
    for (struct span entry; preload_next(&rest, &entry);)
        if (!preload_is_ours(entry))
            text_printf(&list, "%.*s:", (int)entry.length, entry.start);
    text_add(&list, path);
    setenv("LD_PRELOAD", list.string, true);
    free(list.string);
    free(path);
}
